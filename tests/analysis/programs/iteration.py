import functools
import itertools
import math
import operator

from probe import allows, known, unknown


def builtins_walk_over_known_items():
    known(list(zip("ab", (1, 2, 3))), list(enumerate("ab", 1)), list(reversed([1, 2])), list(range(5, 0, -2)))
    known(list(map(operator.add, (1, 2), (3, 4))), list(filter(None, [0, 1])), list(filter(lambda n: n < 2, (1, 2))))
    known(sum([1, 2], 3), math.prod((2, 3)), functools.reduce(operator.mul, (2, 3), 4), any([0, 1]), all([1, 0]), all([]))
    known(list(zip(*[(1, 2), (3, 4)])), len("abc"))


def builtins_walk_over_unknown_items():
    items = unknown([1, 2, 3])
    allows(list(zip("ab", items)), list(enumerate(items)), list(reversed([0, *items])), list(zip(*unknown([(1, 2)]))))
    allows(list(filter(lambda n: n > 1, items)), sum(1 for _ in items), len(items), list(range(len(items))))
    allows(list(enumerate("ab", unknown(1))), list("a" * 100), list(range(40)))


def a_filter_may_let_nothing_through():
    items = unknown([1, 2])
    allows(any(True for n in items if n > 5), all(False for n in items if n > 5))
    allows(next((1 for n in items if n > 5), None), max((1 for n in items if n > 5), default="none"))


def constants_are_ordered():
    known(sorted([3, 1, 2], reverse=True), min(2, 1), max("a", "b"), max(["aa", "b"], key=len), min([], default=0))
    known(sorted({"b": 1, "a": None}.items()))
    allows(sorted([(1, "b"), (1, "a")]), sorted([unknown(2), 1]), max(unknown(2), 1))


def itertools_on_known_items():
    known(list(itertools.chain([1], (2,))), list(itertools.chain.from_iterable([[1], [2]])), list(itertools.repeat(0, 2)))
    known(list(itertools.zip_longest("ab", [1], fillvalue=0)), list(itertools.pairwise("abc")))
    known(list(itertools.accumulate([1, 2, 3])), list(itertools.accumulate([2, 3], operator.mul, initial=1)))
    known(list(itertools.starmap(pow, [(2, 3)])), list(itertools.islice("abcd", 1, 3)))


def itertools_on_unknown_items():
    items = unknown([1, 2, 3])
    allows(list(itertools.chain.from_iterable(unknown([[1], [2]]))), list(itertools.accumulate(items)))
    allows(list(itertools.zip_longest("a", items)), list(itertools.islice(itertools.cycle("ab"), 3)))
    allows(list(itertools.product("ab", repeat=2)), list(itertools.combinations("abc", 2)), list(itertools.permutations("ab")))
    allows(next(itertools.count(4)), list(zip("ab", itertools.repeat(0))))
    stream = iter("abcd")
    known(list(itertools.islice(stream, 2)))
    allows(list(stream))


def objects_are_iterated_by_their_protocols():
    class Rows:
        def __iter__(self):
            yield from (1, 2)

    class Countdown:
        left = 2

        def __iter__(self):
            return self

        def __next__(self):
            if unknown(self.left) == 0:
                raise StopIteration
            self.left -= 1
            return "tick"

    class Indexed:
        def __getitem__(self, position):
            return ("a", "b")[position]

    known(list(Rows()), next(Countdown()))
    allows(list(Countdown()), list(Indexed()))


def a_generator_runs_in_step_with_its_loop():
    log = []

    def letters():
        for letter in "abc":
            log.append(letter)
            yield letter

    stream = letters()
    known(list(log))
    for number, letter in enumerate(map(str.upper, stream), 1):
        known(number, list(log))
        if number == 2:
            break
    known(list(log))


def a_generator_expression_reads_only_its_first_iterable_at_once():
    numbers, factor = [1, 2], 2
    numbers = (number * factor for number in numbers)
    factor = 3
    known(list(numbers))


def a_loop_raises_past_its_generator():
    def guarded():
        try:
            yield 1
        except KeyError:
            yield 2

    seen = []
    try:
        for number in guarded():
            seen.append(number)
            raise KeyError
    except KeyError:
        known(seen)


def a_loop_may_leave_its_generator(flag):
    def numbers():
        yield 1
        if flag:
            yield 2
        yield 3

    last = 0
    for last in numbers():
        if last == 2:
            break
    allows(last)


def either_of_two_generators_runs(flag):
    stream = (letter for letter in "ab") if flag else (letter for letter in "c")
    for letter in stream:
        allows(letter)


def a_generator_that_is_left_cleans_up():
    log = []

    def letters():
        try:
            yield from "ab"
        finally:
            log.append("closed")

    for _ in letters():
        break
    known(log)


def a_loop_leaves_by_either_way_of_its_generator(flag):
    def letters():
        if flag:
            yield "a"
        else:
            yield "a"

    def first():
        for letter in letters():
            return letter
        return "none"

    known(first())


def a_generator_is_read_inside_its_own_loop():
    def letters():
        yield from "ab"

    known([first + second for first in letters() for second in letters()])
    known("b" in letters(), letters().__next__(), letters().send(None))


def any_reads_only_as_far_as_it_must():
    log = []
    known(any(log.append(number) or number == 2 for number in (1, 2, 3)), log)
    known(all(number < 4 for number in (1, 2, 3)))
