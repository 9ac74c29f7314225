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
