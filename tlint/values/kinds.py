"""The kinds of value other than tensors. Values compare by identity."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from tlint.syntax import ir
from tlint.syntax.places import Place
from tlint.vocabulary.transforms import Level

from .graph import Node
from .heap import Store
from .heap import Value as Value
from .paths import Arm, Why
from .scopes import Frame, Namespace
from .varying import Varying

NO_LEVELS: frozenset[Level] = frozenset()


@dataclass(slots=True, eq=False)
class Const(Value):
    """A number, a string, `None` or the like, whose value is known."""

    value: object
    #: What a later call of the graph that is being recorded may change of it.
    varies: Varying | None = None


class StandIn(str):
    """Stands for a name that is not known. It serves as a key, but decides no test."""


@dataclass(slots=True, eq=False)
class Plain(Value):
    """Not a tensor, and of unknown value."""

    #: `int`, `float`, `bool`, `number`, `str`, `array`, `device`, `dtype` or `generator`.
    kind: str
    node: Node | None = None
    #: The compilers and tracers whose input it was read from.
    carried: frozenset[Level] = NO_LEVELS
    #: For a `dtype`: `float`, `int` or `bool`. For an `int`: `length`, if it is that of a selection.
    hint: str | None = None
    why: Why = Why.SIZE
    #: For the outcome of a test: the arm on which it is true.
    true_on: Arm | None = None
    varies: Varying | None = None


@dataclass(slots=True, eq=False)
class Unknown(Value):
    #: What it is, as a noun phrase.
    what: str
    node: Node | None = None
    why: Why = Why.UNFOLLOWED
    #: The levels that transform it, should its use show that it is a tensor.
    carried: frozenset[Level] = NO_LEVELS
    #: What it is an attribute of, and its name there.
    owner: tuple[Unknown, str] | None = None

    @property
    def is_input(self) -> bool:
        """Say whether it came from outside the program as it is, so that no transform can carry it unseen."""
        return self.why in (Why.CALLER, Why.SETTING) and not self.node


@dataclass(slots=True, eq=False)
class Union(Value):
    options: tuple[Value, ...]
    #: Why it is not known which.
    why: Why = Why.SIZE


@dataclass(slots=True, eq=False)
class Items(Value):
    """The content of a sequence: these items, then any number that are like `rest`."""

    known: tuple[Value, ...] = ()
    rest: Value | None = None

    @property
    def all(self) -> tuple[Value, ...]:
        return self.known if self.rest is None else (*self.known, self.rest)


Receiver = Callable[[Value], None]
#: Runs the block of a `with`, given the value for `as`, and returns how it ended.
Body = Callable[[Value], Value]


@dataclass(slots=True, eq=False)
class Pending(Items):
    """The content of a generator that has not begun to run."""

    #: Runs it, and calls the receiver with each item.
    produce: Callable[[Receiver], object] = field(kw_only=True)
    #: Its code is the user's.
    is_own: bool = field(kw_only=True)
    #: What it will read.
    holds: tuple[Value | Frame, ...] = field(kw_only=True)


@dataclass(slots=True, eq=False)
class Seq(Value):
    #: `list`, `tuple`, `set`, `range` or `iterator`.
    kind: str
    state: Store

    @property
    def items(self) -> Items:
        content = self.state[ITEMS]
        assert isinstance(content, Items)
        return content


@dataclass(slots=True, eq=False)
class Dict(Value):
    """Its keys are Python's own for constants, else the values themselves. `REST` stands for unknown keys."""

    state: Store
    #: A `defaultdict`'s.
    factory: Value | None = None
    #: A registry's: it looks for the definition that would have put a missing key there.
    on_miss: Callable[[str], None] | None = None


@dataclass(slots=True, eq=False)
class Slice(Value):
    bounds: tuple[Value, ...]


@dataclass(slots=True, eq=False)
class Function(Value):
    code: ir.Function
    closure: Frame
    defaults: dict[str, Value]
    attributes: Store


@dataclass(slots=True, eq=False)
class Method(Value):
    function: Value
    receiver: Value


@dataclass(slots=True, eq=False)
class Descriptor(Value):
    #: `staticmethod`, `classmethod`, `property` or `cached_property`.
    kind: str
    function: Value
    setter: Value | None = None


@dataclass(slots=True, eq=False)
class Class(Value):
    """A class that was read, which has `members`, or one that is modelled, which has its dotted name alone."""

    name: str
    members: Namespace | None = None
    code: ir.Class | None = None
    mro: tuple[Class, ...] = ()
    #: The dotted names of the modelled classes in `mro`.
    ancestry: frozenset[str] = frozenset()
    #: It inherits from something that is neither read nor modelled, so it may have any attribute.
    is_open: bool = False
    #: Of a class that `namedtuple` made.
    fields: tuple[str, ...] = ()
    metaclass: Class | None = None

    def all_entries(self) -> list[ir.Entry]:
        """Return the statements of its body and of its bases' bodies, without running them."""
        return [entry for each in self.mro if each.members for entry in each.members.entries]


@dataclass(slots=True, eq=False)
class Instance(Value):
    cls: Class
    attributes: Store
    #: The list, tuple or dict that an instance of a subclass of these is.
    payload: Seq | Dict | None = None
    built_at: Place | None = None


@dataclass(slots=True, eq=False)
class Super(Value):
    after: Class
    receiver: Value


@dataclass(slots=True, eq=False)
class Module(Value):
    name: str
    path: str | None
    #: Where its submodules are, if it is a package.
    folders: tuple[str, ...]
    namespace: Namespace | None = None


@dataclass(slots=True, eq=False)
class External(Value):
    """Something of torch, NumPy or the standard library, by its dotted name. It is modelled, or opaque."""

    name: str


@dataclass(slots=True, eq=False)
class Call:
    """The arguments of a call."""

    positional: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)
    #: What any number of further positional arguments are like.
    more: Value | None = None
    more_keywords: Value | None = None
    #: The callee's dotted name, when it is an `External`.
    name: str = ""
    #: The analysis made the arguments up from a signature, so nothing can be wrong with them.
    is_assumed: bool = False

    def get(self, position: int | None, keyword: str = "") -> Value | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return self.keywords.get(keyword, None if position is None else self.more)

    def at(self, position: int | None, keyword: str = "", default: Value | None = None) -> Value:
        return self.get(position, keyword) or default or NONE

    @property
    def values(self) -> list[Value]:
        values = [*self.positional, *self.keywords.values()]
        if self.more or self.more_keywords:
            values += filter(None, (self.more, self.more_keywords))
        return values

    @property
    def member(self) -> str:
        return self.name.rpartition(".")[2]

    def named(self, name: str) -> Call:
        return Call(self.positional, self.keywords, self.more, self.more_keywords, name, self.is_assumed)

    def with_positional(self, positional: list[Value]) -> Call:
        return Call(positional, self.keywords, self.more, self.more_keywords, self.name, self.is_assumed)


@dataclass(slots=True, eq=False)
class Builtin(Value):
    """A callable that a model made, such as a `partial` or a transformed function."""

    name: str
    run: Callable[[Call], Value]
    #: What it stands in for: that answers for its attributes and its signature.
    wrapped: Value | None = None
    #: How many positional arguments of `wrapped` it supplies itself, and which keywords.
    bound: int = 0
    bound_keywords: frozenset[str] = frozenset()
    #: How many positional arguments it needs at least.
    arity: int = 0


@dataclass(slots=True, eq=False)
class Manager(Value):
    """A modelled context manager. `around` runs the body, and returns its result."""

    around: Callable[[Body], Value]


@dataclass(slots=True, eq=False)
class Deferred(Value):
    """An imported name, which is resolved when it is first read."""

    resolve: Callable[[], Value]


ITEMS: Hashable = object()
#: Where a deque keeps its limit, beside `ITEMS`.
MAXLEN = "maxlen"
REST: Hashable = object()
NONE, TRUE, FALSE = Const(None), Const(True), Const(False)
#: The context manager that changes nothing that we follow.
NEUTRAL = Manager(lambda body: body(NONE))


def options(value: Value) -> tuple[Value, ...]:
    return value.options if isinstance(value, Union) else (value,)


def pending_in(value: Value | None) -> Pending | None:
    content = value.state[ITEMS] if isinstance(value, Seq) else None
    return content if isinstance(content, Pending) else None


def is_none(value: Value | None) -> bool:
    return value is None or (isinstance(value, Const) and value.value is None)


def as_int(value: Value | None) -> int | None:
    return value.value if isinstance(value, Const) and isinstance(value.value, int) else None


def as_str(value: Value | None) -> str | None:
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else None


def as_flag(value: Value | None, default: bool | None = False) -> bool | None:
    """Return what an optional argument says, or `None` when it is unknown."""
    return default if value is None else bool(value.value) if isinstance(value, Const) else None


def from_fact(fact: bool | None, *about: Value, true_on: Arm | None = None) -> Value:
    """Return the outcome of a test of these values."""
    return Plain("bool", why=why_of(*about), true_on=true_on) if fact is None else TRUE if fact else FALSE


def why_of(*values: Value) -> Why:
    """Say why something that is computed from the values is not known."""
    worst = None
    for value in values:
        for part in (value, *value.options) if isinstance(value, Union) else (value,):
            if isinstance(part, (Plain, Unknown, Union)) and (worst is None or part.why > worst):
                worst = part.why
    return Why.SIZE if worst is None else worst


def picked(value: Value, why: Why) -> Value:
    """Return a choice that an unknown makes, for this reason."""
    return Union(value.options, why) if isinstance(value, Union) and why > value.why else value


def unwrapped(value: Value) -> Value:
    """Return the list, tuple or dict that an instance of a subclass is, else the value."""
    return value.payload if isinstance(value, Instance) and value.payload else value
