import contextlib

from probe import allows, known, unknown


def and_and_or_return_an_operand(flag):
    known(0 or "b", 1 and "b", "" and 1, (0 or "") or None, (1 and 2) or 3, not 1 or 5, not [])
    allows((flag and "a") or "b")
    allows((unknown(0) or flag) or "c")
    allows((flag or 0) and 2)
    allows(not (flag and unknown(1)))
    known(bool(flag and False), bool(flag or True))


def a_chain_of_comparisons_stops_at_the_first_false_one():
    known(1 < 2 <= 2, 1 < 2 < 2, 3 < 2 < unknown(5))


def a_test_narrows_a_variable(flag, other):
    name = "a" if flag else "b" if other else None
    if name is not None and name != "b":
        known(name)
    if name in ("b", "c"):
        known(name)
    if not name:
        known(name)
    value = (1, 2) if flag else "x"
    if isinstance(value, tuple):
        known(value)
    assert name is None or name
    allows(name or "none")


def both_ways_of_a_branch_are_joined(flag):
    number, items, table = 1, [1], {"a": 1}
    if flag:
        number, table["a"] = 2.5, "b"
        items.append(2)
    allows(number, items, table, len(items), number + 1)


def an_early_return_keeps_its_value_and_changes(flag):
    table = {"a": 1}

    def pick():
        if flag:
            table["a"] = 2
            return "early"
        return "late"

    allows(pick(), table)


def loops_break_continue_and_finish():
    turns = []
    for n in range(6):
        if n == 1:
            continue
        if n == 3:
            break
        turns.append(n)
    else:
        turns.append("else")
    while len(turns) < 4:
        turns.append(9)
    else:
        turns.append("done")
    while True:
        turns.pop(0)
        if len(turns) == 2:
            break
    known(turns)


def a_loop_that_may_break_may_skip_its_else(flag):
    found = "none"
    for name in ("a", "b"):
        if flag:
            found = name
            break
    else:
        found = "else"
    allows(found)


def code_after_a_loop_runs_although_the_rest_of_a_turn_raises():
    for name in ("a", "b"):
        if unknown(True):
            continue
        raise ValueError(name)
    for name in ("a", "b"):
        if unknown(True):
            break
        raise ValueError(name)
    for name in ("a", "b"):
        if name == "b":
            raise ValueError(name)
        if unknown(True):
            break
    allows("after")


def a_loop_may_return_or_go_on(flag, other):
    def search():
        for n in (1, 2):
            if flag:
                continue
            return n
        while True:
            if other:
                break
            return "inside"
        else:
            return "never"
        for n in (3,):
            if unknown(False):
                break
        else:
            return "else"

    allows(search())


def a_loop_of_unknown_length_widens_what_it_changes():
    count, items, total = 0, [], 0
    for _ in unknown([1, 2, 3, 4]):
        count += 1
        items.append("a")
    for n in range(1000):
        total += n
    steps = 0
    while unknown(steps < 5):
        steps += 1
    allows(count, items, total, steps)


def deeply_nested_loops_of_unknown_length_are_entered():
    count = 0
    for _ in unknown("ab"):
        for _ in unknown("ab"):
            for _ in unknown("ab"):
                for _ in unknown("ab"):
                    count += 1
                    allows("inside")
    allows(count)


def long_loops_are_cut_short():
    count = 0
    while count < 5000:
        count += 1
    total = 0
    for n in [1] * 400:
        total += n
    allows(count, total)


class _Refusal(ValueError):
    pass


def _caught(action):
    try:
        action()
    except KeyError:
        return "key"
    except (IndexError, StopIteration):
        return "index"
    except _Refusal:
        return "refusal"
    except AttributeError:
        return "attribute"
    except (TypeError, ArithmeticError):
        return "type"
    else:
        return "nothing"


def the_handler_that_fits_is_taken():
    def refuse():
        raise _Refusal("no")

    def divide():
        raise ZeroDivisionError

    known(_caught(lambda: {}["a"]), _caught(lambda: {}.pop("a")), _caught(lambda: [1][1]), _caught(lambda: next(iter(()))))
    known(_caught(refuse), _caught(divide), _caught(lambda: 1), _caught(lambda: len(3)), _caught(lambda: iter(3)))
    known(_caught(lambda: object().size), _caught(lambda: getattr(object(), "size")), _caught(lambda: "a".upper))


def an_exception_passes_handlers_that_do_not_fit():
    order = []
    try:
        try:
            raise KeyError("a")
        except ValueError:
            order.append("inner")
        finally:
            order.append("finally")
    except Exception:
        order.append("outer")
    try:
        {}["a"]
    except:
        order.append("bare")
    known(order)


def finally_overrides_a_return():
    def twice():
        for _ in (1,):
            try:
                return 1
            finally:
                known("cleaned")

    known(twice())


class _Scope:
    def __init__(self, log, swallows):
        self.log, self.swallows = log, swallows

    def __enter__(self):
        self.log.append("enter")
        return "value"

    def __exit__(self, kind, error, trace):
        self.log.append("clean" if kind is None else "failed")
        return self.swallows


def a_manager_sees_and_may_swallow_an_exception():
    log = []
    with _Scope(log, False) as first, _Scope(log, True):
        log.append(first)
        raise ValueError
    try:
        with _Scope(log, False):
            raise ValueError
    except ValueError:
        log.append("caught")
    known(log)


def a_return_leaves_a_with_block(flag):
    @contextlib.contextmanager
    def scope(log):
        log.append("in")
        try:
            yield 5
        finally:
            log.append("out")

    def first(log):
        with scope(log) as value:
            return value

    def second():
        with contextlib.suppress(KeyError):
            return {"a": 1}["a"]

    def third():
        with contextlib.suppress(KeyError):
            return {}["a"]
        with contextlib.nullcontext("given") as value:
            return value

    log = []
    known(first(log), second(), third(), log)
    with contextlib.ExitStack() as stack:
        known(stack.enter_context(scope([])), stack.enter_context(_Scope([], False)))
    with contextlib.nullcontext() if flag else scope([]), unknown(contextlib.nullcontext(1)) as value:
        allows(value)


class _Point:
    __match_args__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y


def _shape_of(value):
    match value:
        case None:
            return "none"
        case 0 | "zero":
            return "zero"
        case int(n) if n > 5:
            return n
        case [first, *middle, last]:
            return first, middle, last
        case [*_]:
            return "short"
        case {"size": size}:
            return size
        case _Point(0, y=y) as point:
            return y, point.x
        case _:
            return "other"


def match_takes_the_first_case_that_fits():
    known([_shape_of(each) for each in (None, "zero", 7, 3, (1, 2, 3, 4), [1], {"size": 2}, _Point(0, 4), "ab")])


def generators_yield_in_order():
    def numbers():
        yield 1
        yield from (2, 3)
        yield

    def endless():
        n = 0
        while True:
            yield n
            n += 1

    def relay():
        yield from unknown([1, 2])

    stream = numbers()
    known(next(stream), next(iter(stream)), list(stream), next(endless()), next(iter([]), "end"))
    allows(list(relay()))


def coroutines_are_read_as_functions():
    async def inner():
        known("inner")

    async def outer():
        await inner()

    with contextlib.suppress(StopIteration):
        outer().send(None)
