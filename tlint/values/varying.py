"""Numbers and texts that may be different when a recorded graph is called again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tlint.vocabulary.transforms import Level

from .graph import Link, Occurrence
from .heap import Value
from .paths import Arms

#: A formula of more steps is dropped, since its parts may be shared and would each be computed again.
_LONGEST_FORMULA = 40


class Source(NamedTuple):
    """Where a graph gets a value from. It is the same in every call."""

    #: A `turn` is the variable of a long loop around the calls.
    kind: Literal["size", "argument", "attribute", "turn"]
    #: For a size: the tensor's place among the inputs, and the axis.
    key: Hashable


#: A value for each source; `None` stands for any.
Trial = Mapping[Source, object]


@dataclass(frozen=True, slots=True, eq=False)
class Varying:
    sources: frozenset[Source] = frozenset()
    #: Computes it from the sources, if that is known.
    formula: Callable[[Trial], Any] | None = None
    steps: int = 1
    #: What it was computed from, and the graph holds as a constant.
    frozen: tuple[Constant, ...] = ()

    @classmethod
    def of(cls, source: Source) -> Varying:
        return cls(frozenset([source]), lambda trial: trial[source])

    def use(self) -> None:
        for freeze in self.frozen:
            freeze.is_used = True


@dataclass(slots=True, eq=False)
class Constant:
    """A plain value that the graph holds."""

    #: It went into a tensor or a decision, and not only into a log.
    is_used: bool = field(default=False, kw_only=True)


@dataclass(slots=True, eq=False)
class Freeze(Constant):
    """Python needed the plain value of something, so the graph holds for that value alone."""

    occurrence: Occurrence
    varying: Varying


def computed(function: Callable[..., Any] | None, *operands: Varying | float | None) -> Varying:
    """Return what a function of the operands is. `None` stands for an unknown function, or an unknown constant."""
    parts = [each for each in operands if isinstance(each, Varying)]
    sources = frozenset().union(*(each.sources for each in parts))
    frozen = tuple(dict.fromkeys(freeze for each in parts for freeze in each.frozen))
    steps = 1 + sum(each.steps for each in parts)
    if not function or None in operands or steps > _LONGEST_FORMULA or not all(each.formula for each in parts):
        return Varying(sources, frozen=frozen)

    def formula(trial: Trial) -> Any:
        return function(
            *(each.formula(trial) if isinstance(each, Varying) and each.formula else each for each in operands)
        )

    return Varying(sources, formula, steps, frozen)


class Extent(int):
    """A size in a tensor's shape that follows the inputs' sizes. The arithmetic of shapes keeps that."""

    varies: Varying

    def __new__(cls, size: int, varies: Varying) -> Extent:
        extent = super().__new__(cls, size)
        extent.varies = varies
        return extent

    def _with(self, function: Callable[[int, int], int], other: int) -> int:
        if not isinstance(other, int):
            return NotImplemented
        varies = computed(function, self.varies, other.varies if isinstance(other, Extent) else other)
        return Extent(function(int(self), int(other)), varies)

    def __add__(self, other: int) -> int:
        return self._with(int.__add__, other)

    def __mul__(self, other: int) -> int:
        return self._with(int.__mul__, other)

    def __floordiv__(self, other: int) -> int:
        return self._with(int.__floordiv__, other)

    __radd__, __rmul__ = __add__, __mul__


@dataclass(slots=True, eq=False)
class Slot:
    """An attribute of an object that is older than the graph."""

    #: What was read from it; nothing if it was written first.
    reads: list[Value] = field(default_factory=list)
    #: The writes that follow a read, each with its value.
    writes: list[tuple[Occurrence, Value]] = field(default_factory=list)
    number: Constant = field(default_factory=Constant)
    #: The operator by which the last write changed a number.
    operator: str | None = None


@dataclass(eq=False)
class Recording:
    """One run of a function under a tracer."""

    level: Level
    #: What each source is in this run: a number, a text, or an unknown.
    inputs: dict[Source, object] = field(default_factory=dict)
    #: How many dimensions each input has.
    ranks: list[int | None] = field(default_factory=list)
    freezes: list[Freeze] = field(default_factory=list)
    slots: dict[Hashable, Slot] = field(default_factory=dict)
    #: The running calls that are in a loop or a `try`, where Dynamo cannot resume after a break.
    unresumable: list[Link | None] = field(default_factory=list)
    #: The calls that it has left to Python for that reason, each with the path on which it did.
    abandoned: dict[Link | None, Arms] = field(default_factory=dict)

    def note_break(self, arms: Arms) -> None:
        for call in self.unresumable:
            if not self.has_abandoned(call, arms):
                self.abandoned[call] = arms

    def has_abandoned(self, call: Link | None, arms: Arms) -> bool:
        return call in self.abandoned and set(self.abandoned[call]).issubset(arms)
