import contextlib
import sys
from typing import TYPE_CHECKING

from probe import allows, known, unknown

FIRST, *OTHERS = 1, 2, 3
TABLE = {}
TABLE["filled"] = True
NAMES = ["a"]
NAMES += ["b"]
NAMES.append("c")
COUNT = 0
A = 1; B = A + 1
with contextlib.nullcontext("entered") as ENTERED:
    pass
for LAST in (1, 2):
    pass
try:
    raise ImportError
except ImportError:
    FALLBACK = "used"
if not TYPE_CHECKING:
    AT_RUN_TIME = True
if TYPE_CHECKING:
    import json
else:
    json = None


def _helper():
    return "first"


def _helper():
    return "second"


def _patched():
    return "old"


_original = _patched
SIZE = 1
DOUBLED = SIZE * 2
SIZE = 5


def _patched():
    return _original() + " and new"


class _Base:
    kind = "old"


class _Base(_Base):
    pass


def module_names_are_bound_by_any_statement():
    known(FIRST, OTHERS, TABLE, NAMES, B, ENTERED, LAST, FALLBACK, AT_RUN_TIME, json, __name__)


def a_redefinition_wins_and_may_build_on_the_first():
    known(_helper(), _Base.kind)


def a_statement_keeps_the_value_that_a_name_had_then():
    known(_patched(), SIZE, DOUBLED)


def a_statement_does_not_see_a_later_binding():
    known(DOUBLED, SIZE, _original(), _patched())


def a_module_finds_its_own_names():
    known(globals()["_helper"](), getattr(sys.modules[__name__], "_" + "helper")())
    allows(globals().get("absent"))


def global_and_nonlocal_write_outside():
    total = 0

    def outer():
        def add():
            global COUNT
            nonlocal total
            COUNT, total = 5, total + 1

        add()
        add()

    outer()
    known(total, COUNT)


def closures_bind_late_and_defaults_early():
    late = [lambda: n for n in range(3)]
    early = [lambda n=n: n for n in range(3)]
    known([each() for each in late], [each() for each in early])


def a_comprehension_keeps_its_variable_but_not_a_walrus():
    n = "outer"
    squares = [last := n * n for n in range(3) if n for _ in (0,)]
    known(n, last, squares, {n % 2 for n in range(4)}, {n: -n for n in (1, 2)})


def methods_do_not_see_the_names_of_their_class():
    size = "function"

    class Box:
        size = "class"
        sizes = (1, 2)
        doubled = [n * 2 for n in sizes]
        first, *others = sizes
        for name in sizes:
            inner = name
        if sizes:
            import math
        try:
            tried = 1
        finally:
            tried += 1
        while not sizes:
            never = 1

        def read(self):
            return size

    known(Box().read(), Box.size, Box.doubled, Box.others, Box.name, Box.inner, Box.math.floor(2.5), Box.tried)


def arguments_bind_as_python_binds_them():
    def take(a, /, b=2, *rest, c, d=4, **more):
        return a, b, rest, c, d, more

    known(take(1, c=3), take(1, 5, 6, 7, c=3, a=8), take(*[1, 2], **{"c": 3, "e": 5}))
    allows(take(*unknown([1, 2, 3]), c=3))
    allows(take(1, c=3, **unknown({"e": 1})))
    allows(take(1, *[n for n in range(100)], c=3))


def locals_are_a_dict():
    def options(size, mode="a"):
        return locals()

    known(options(1))


def unpacking_takes_any_iterable():
    (a, b), *middle, z = "ab", 1, 2, 3
    first, *none = [1]
    known(a, b, middle, z, first, none)
    head, *body, tail = ["a", "b", *unknown([1, 2])]
    allows(head, body, tail)
    a, b = b, a
    x = y = [a, b]
    del a, b
    known(x is y, x)


def recursion_is_followed_and_ends():
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    known(factorial(5))
    allows(factorial(30), factorial(unknown(4)))


def a_short_function_is_run_every_time():
    items = []

    def add():
        items.append(1)
        return len(items)

    for _ in range(20):
        add()
    known(add())
