import collections.abc
import functools
import numbers
import types
import typing

from probe import allows, known, unknown


class _Root:
    def path(self):
        return ["root"]

    @classmethod
    def make(cls):
        return cls.__name__


class _Left(_Root):
    def path(self):
        return ["left", *super().path()]

    @classmethod
    def make(cls):
        return super().make()


class _Right(_Root):
    def path(self):
        return ["right", *super(_Right, self).path()]


class _Both(_Left, _Right):
    def __init__(self):
        super().__init__()


class _Tiny: size = 1


def methods_resolve_in_the_order_of_c3():
    known(_Both().path(), _Both.make(), _Both().make(), _Right.path(_Both()), _Tiny.size)
    known([each.__name__ for each in _Both.__mro__[:-1]], _Both().__class__ is _Both, type(_Both()).__name__)


def properties_and_static_methods():
    class Box:
        reads = 0

        @property
        def size(self):
            return self._size

        @size.setter
        def size(self, value):
            self._size = value * 2

        @size.deleter
        def size(self):
            del self._size

        @functools.cached_property
        def once(self):
            Box.reads += 1
            return Box.reads

        @property
        def absent(self):
            raise AttributeError("absent")

        @staticmethod
        def double(n):
            return n * 2

        triple = functools.partialmethod(lambda self, a, b: a * b, 3)

    box = Box()
    box.size = 2
    known(box.size, box.once, box.once, box.double(2), Box.double(3), box.triple(2), hasattr(box, "absent"))


def descriptors_of_the_user():
    class Doubled:
        def __set_name__(self, owner, name):
            self.slot = "_" + name

        def __get__(self, instance, owner):
            return "class" if instance is None else getattr(instance, self.slot)

        def __set__(self, instance, value):
            setattr(instance, self.slot, value * 2)

    class Box:
        size = Doubled()

    box = Box()
    box.size = 2
    known(box.size, Box.size, vars(box))


def getattr_falls_back_and_delegates():
    class Proxy:
        def __init__(self, inner):
            object.__setattr__(self, "inner", inner)

        def __getattr__(self, name):
            if name == "secret":
                raise AttributeError(name)
            return getattr(object.__getattribute__(self, "inner"), name)

    proxy = Proxy(types.SimpleNamespace(size=1))
    known(proxy.size, hasattr(proxy, "secret"), getattr(proxy, "secret", "default"))


def attributes_are_set_and_deleted():
    box = _Root()
    box.__dict__.update(a=1, b=2, c=3)
    del box.a
    delattr(box, "b")
    known(hasattr(box, "a"), getattr(box, "b", None), box.c, hasattr(box, "path"), hasattr(_Root, "c"))
    other = _Root()
    other.__dict__ = {"d": 4}
    known(other.d)


def an_attribute_that_one_way_sets_may_be_absent(flag):
    box = _Root()
    if flag:
        box.size = 1
    allows(hasattr(box, "size"), getattr(box, "size", None))
    either = types.SimpleNamespace(size=2) if flag else _Root()
    allows(hasattr(either, "size"), getattr(either, "size", None), getattr(_Both, "make" if flag else "other", 0) == 0)
    either.mark = "set"
    allows(either.mark)


def an_attribute_with_a_computed_name_may_be_any():
    box = _Root()
    setattr(box, unknown("size"), 1)
    allows(hasattr(box, "size"), getattr(box, "size", None), getattr(box, unknown("size")), hasattr(box, unknown("a")))


def a_base_that_is_not_read_may_give_any_attribute():
    class Child(unknown(_Root)):
        pass

    allows(hasattr(Child(), "path"), hasattr(Child, "make"), bool(Child()), callable(Child()))


def dicts_whose_entries_are_attributes():
    class ByAlias(dict):
        __getattr__ = dict.get
        __setattr__ = dict.__setitem__

    class BySharing(dict):
        def __init__(self, **entries):
            super().__init__(**entries)
            self.__dict__ = self

    first, second = ByAlias(a=1), BySharing(a=1)
    first.b = second.b = 2
    known(first.a, first["b"], first.c, second.a, second["b"])


def subclasses_of_containers():
    class Lookup(dict):
        def __missing__(self, key):
            return key * 2

        def __contains__(self, key):
            return super().__contains__(key.lower())

    class Stack(list):
        def __getitem__(self, position):
            return super().__getitem__(-1 - position)

    class Table(collections.abc.Mapping):
        def __getitem__(self, key):
            return key.upper()

        def __iter__(self):
            return iter("ab")

        def __len__(self):
            return 2

    stack = Stack([1])
    stack += [2]
    known(Lookup(a=1)["a"], Lookup()["b"], "A" in Lookup(a=1), stack[0], len(stack), bool(Stack()), {**Table()})
    known(list(Table().values()), list(Table().keys()), isinstance(Table(), typing.Mapping))


def operators_go_to_special_methods():
    class Money:
        def __init__(self, n):
            self.n = n

        def __add__(self, other):
            return NotImplemented if isinstance(other, Debt) else Money(self.n + other)

        def __iadd__(self, other):
            self.n += other
            return self

        def __eq__(self, other):
            return self.n == other

        def __gt__(self, other):
            return self.n > other

        def __neg__(self):
            return -self.n

        def __abs__(self):
            return "abs"

        def __float__(self):
            return 0.5

        def __bool__(self):
            return self.n > 0

        def __call__(self, n):
            return n

        def __setitem__(self, key, value):
            self.n = value

    class Debt:
        def __radd__(self, other):
            return "reflected"

    money = alias = Money(1)
    money += 1
    known((money + 1).n, money + Debt(), alias.n, money == 2, money != 2, 1 < money, -money, abs(money), float(money))
    money[0] = 0
    known(bool(money), money(3), callable(money), callable(Debt()))


def new_and_class_decorators_shape_an_instance():
    def tagged(cls):
        cls.tag = "tagged"
        return cls

    @tagged
    class Single:
        made = None

        def __new__(cls, size):
            if cls.made is None:
                cls.made = super().__new__(cls)
            return cls.made

        def __init__(self, size):
            self.size = size

    class Generic(typing.Generic[typing.TypeVar("T")]):
        kind = "generic"

    class Special(Generic[int]):
        pass

    known(Single(1) is Single(2), Single.made.size, Single.tag, Special().kind)


def isinstance_knows_the_builtin_hierarchy(flag):
    known(isinstance(True, int), isinstance(1, float), isinstance(1.0, numbers.Real), isinstance("a", collections.abc.Sequence))
    known(isinstance({}, collections.abc.Mapping), isinstance([], (tuple, list)), isinstance("a", int | float | str))
    known(isinstance(None, int | None), isinstance(_Both(), _Root), isinstance(_Root(), _Both), isinstance(_Root, type))
    known(isinstance(int, type), isinstance(_Root, object), isinstance(len, str), isinstance(lambda: 1, types.FunctionType))
    known(issubclass(_Both, _Root), issubclass(bool, int), issubclass(list, collections.abc.Sequence), issubclass(str, int))
    known(isinstance(functools.partial(len), functools.partial), isinstance(_Root, typing.Callable), callable(3))
    known(type(1) is int, type([]) == list, type(None) is type(None), type("a") in (int, float))
    allows(isinstance(1, typing.Union[int, str]), isinstance(1, typing.Hashable), isinstance(frozenset(), frozenset))
    allows(isinstance(1 if flag else "a", int), type(1 if flag else "a") is str, isinstance(1, unknown(int)))


def isinstance_knows_protocols_and_exceptions():
    class Sized:
        def __len__(self):
            return 0

    @typing.runtime_checkable
    class HasPath(typing.Protocol):
        def path(self): ...

    class Name(str):
        pass

    class Refusal(KeyError):
        pass

    known(isinstance(Sized(), collections.abc.Sized), isinstance(Sized(), collections.abc.Iterable), bool(Sized()))
    allows(isinstance(_Root(), HasPath), Name("a") == "a", isinstance(Refusal(), LookupError))


def bound_methods_compare_by_what_they_bind():
    box = _Root()
    known(box.path == box.path, box.path == _Root().path, box.path.__self__ is box, box.path.__func__ is _Root.path)
    known(types.MethodType(lambda self: self is box, box)(), box.path.__name__, box.path.__call__())


def a_private_method_is_not_overridden():
    class Base:
        def __name(self):
            return "base"

        def name(self):
            return self.__name()

    class Derived(Base):
        def __name(self):
            return "derived"

    known(Derived().name())


def a_metaclass_makes_the_instance():
    class Doubling(type):
        def __call__(cls, size):
            instance = super().__call__(size * 2)
            instance.is_ready = True
            return instance

    class Base(metaclass=Doubling):
        def __init__(self, size):
            self.size = size

    class Derived(Base):
        pass

    known(Derived(2).size, Base(1).is_ready)


def a_metaclass_keeps_one_instance():
    class Single(type):
        made = {}

        def __call__(cls):
            if cls not in cls.made:
                cls.made[cls] = super().__call__()
            return cls.made[cls]

    class Settings(metaclass=Single):
        size = 1

    Settings().size = 2
    known(Settings().size)
