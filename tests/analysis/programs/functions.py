import functools
import importlib
import inspect
import operator
import types
import typing
import warnings
import weakref

from probe import allows, known, unknown


def decorators_apply_from_the_inside_out():
    def adding(text):
        def decorate(function):
            @functools.wraps(function)
            def wrapper(*args, **keywords):
                return function(*args, **keywords) + text

            return wrapper

        return decorate

    @adding("b")
    @adding("a")
    @typing.final
    def name(start):
        return start

    name.mark = 1
    known(name(start="_"), name.__name__, name.__wrapped__("_"), name.mark, hasattr(name, "other"), (lambda: 1).__name__)


def a_decorator_that_is_not_followed_keeps_the_function():
    @unknown(lambda function: function)
    def one():
        return 1

    known(one())


def partial_binds_arguments():
    def take(a, b, c=0):
        return a, b, c

    bound = functools.partial(take, 1, c=3)
    known(bound(2), bound(2, c=4), bound.func(1, 2), functools.partial(bound, 5)())


def a_cache_runs_its_function_once_for_each_key():
    calls = []

    @functools.lru_cache(maxsize=None)
    def pair(a=0, b=0):
        calls.append(a)
        return a, b

    known(pair(1), pair(1), pair(a=2), pair(b=2), calls)


def single_dispatch_goes_by_the_first_argument():
    @functools.singledispatch
    def kind(value):
        return "other"

    @kind.register
    def _(value: int):
        return "int"

    @kind.register(str)
    def _(value):
        return "str"

    kind.register(list, lambda value: "list")
    known(kind(1), kind("a"), kind([]), kind(None))

    class Base:
        pass

    class Child(Base):
        pass

    kind.register(Child, lambda value: "child")
    kind.register(Base, lambda value: "base")
    known(kind(Child()), kind(Base()))


def the_operator_module():
    box = types.SimpleNamespace(inner=types.SimpleNamespace(size=1), name="a")
    items = [1]
    operator.iadd(items, [2])
    known(operator.attrgetter("inner.size", "name")(box), operator.itemgetter(1)(items), operator.getitem(items, 0))
    known(operator.methodcaller("split", ".")("a.b"), operator.and_(6, 3), operator.index(2))


def wrappers_that_change_nothing():
    class Box:
        size = 1

    box = Box()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        known(warnings.warn("ignored"))
    known(typing.cast(int, 1), weakref.ref(box)().size, weakref.proxy(box).size)
    known(inspect.isclass(Box), inspect.isfunction(box), importlib.import_module("math").floor(1.5))
    allows(importlib.import_module(unknown("math")).pi)


def an_exit_stack_runs_what_it_still_holds(flag):
    from contextlib import ExitStack

    log = []
    with ExitStack() as stack:
        stack.callback(log.append, "dropped")
        stack.pop_all()
        stack.callback(log.append, "kept")
    known(list(log))
    with ExitStack() as stack:
        if flag:
            stack.callback(log.append, "perhaps")
    allows(log)
