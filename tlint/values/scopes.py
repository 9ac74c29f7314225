"""The scopes that code runs in, and that functions, classes and modules hold on to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tlint.program.modules import Source
from tlint.syntax import ir

from .heap import Changes, Store, Value
from .paths import Why


@dataclass(slots=True, eq=False)
class Exit(Value):
    #: `return`, `break` or `continue`.
    kind: str
    value: Value
    #: Why it is not known whether it is taken.
    why: Why = Why.DATA


@dataclass(slots=True, eq=False)
class Frame:
    variables: Store
    parent: Frame | None
    #: Set for a module or a class.
    namespace: Namespace | None = None
    cls: Value | None = None
    code: ir.Function | None = None
    #: A method's first argument, for `super()`.
    receiver: Value | None = None
    #: Arms that have left early, until the function or the loop ends.
    departed: list[tuple[Exit, Changes]] = field(default_factory=list)
    #: From which occurrence on the code runs only if an undecided arm did not leave, and if that is the user's too.
    unsure_from: tuple[int, bool] | None = None
    #: A call from it, however indirect, was not entered though its source is there.
    has_skipped: bool = False
    on_yield: Callable[[Value], None] | None = None
    on_return: tuple[Callable[[], None], ...] = ()

    @property
    def module(self) -> Namespace:
        frame = self
        while frame.parent:
            frame = frame.parent
        assert frame.namespace
        return frame.namespace

    def lookup(self, name: str) -> Value | None:
        frame: Frame | None = self
        while frame:
            if frame is self or not frame.cls:  # Methods do not see their class's names.
                value = frame.namespace.lookup(name) if frame.namespace else frame.variables.get(name)
                if value:
                    return value
            frame = frame.parent
        return None

    def home_of(self, name: str) -> Store:
        """Return where an assignment to `name` goes."""
        declared = self.code.outer_names.get(name) if self.code else None
        if declared == "global":
            self.module.lookup(name)  # Its first value must not arrive later.
            return self.module.frame.variables
        frame = self.parent if declared else None
        while frame and name not in frame.variables:
            frame = frame.parent
        return (frame or self).variables


class Namespace(ABC):
    """The names of a module or a class."""

    def __init__(self, source: Source, entries: Sequence[ir.Entry], variables: Store, parent: Frame | None) -> None:
        self.source = source
        self.entries = entries
        self.frame = Frame(variables, parent, self)
        #: Each with its line, in the order of the file.
        self.star_imports: list[tuple[int, Value]] = []
        self.runs_in_order = False

    @abstractmethod
    def may_hold(self, name: str) -> bool: ...

    @abstractmethod
    def lookup(self, name: str) -> Value | None: ...

    @abstractmethod
    def run(self, entry: ir.Entry) -> None:
        """Run one of its statements, unless that has run."""

    def run_in_order(self) -> None:
        self.runs_in_order = True
        for entry in self.entries:
            self.run(entry)
