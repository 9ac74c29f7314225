"""What the guard saw of a fault in a running program."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from .findings import Effect, Finding

Line = tuple[str, int]


class Evidence(enum.IntEnum):
    """How much of a fault the guard saw, least first."""

    #: The operation is about to run. If nothing follows, the process died or the transform failed.
    PENDING = enum.auto()
    #: The operation raised. If nothing follows, the process ended while the transform was still running.
    RAISED = enum.auto()
    #: The value did not reach the result after all.
    CLEARED = enum.auto()
    #: The facts fit a fault, but they also fit sound code, so they can only back a claim.
    FITTING = enum.auto()
    #: The value left torch, where the guard cannot follow it.
    LOST = enum.auto()
    #: It left torch, and some computed number then came in and reached the result.
    LIKELY = enum.auto()
    SEEN = enum.auto()


@dataclass(frozen=True)
class Detection:
    finding: Finding
    evidence: Evidence
    #: The last line outside torch on the way to the operation.
    fault: Line
    #: The value is a Python number or a NumPy array, so the guard does not stop the program for it.
    tentative: bool = False

    @property
    def would_crash(self) -> bool:
        """Whether the operation has yet to run, and would end the process."""
        return self.finding.effect is Effect.CRASH and "error" not in dict(self.finding.details)
