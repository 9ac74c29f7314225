"""The ways in which interpreted code leaves a block."""

from __future__ import annotations

from dataclasses import dataclass

from .kinds import NONE, Value


@dataclass(slots=True, eq=False)
class Exit(Value):
    #: `return`, `break` or `continue`.
    kind: str
    value: Value = NONE
    #: Something that we could not follow decides whether it is taken.
    is_guess: bool = False


class Raised(Exception):
    """The interpreted code raises on every way from here."""


class OutOfSteps(Exception):
    """The run has used up its budget."""


class Abandoned(Raised):
    """A loop has left the generator that it ran in. That ends the way, and no handler of the generator's catches it."""
