"""What one run of the interpreter found, as plain data that the cache can hold."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

from tlint.vocabulary.findings import Finding, Step


class Need(IntEnum):
    """What a function's callers could tell that its own run could not, the most valuable first."""

    #: The function or the data under a transform of `torch.func`, or under a tracer that must see everything.
    TRANSFORMED = 0
    #: What lies behind a backward pass, or behind a call that may be a transform.
    CONTEXT = 1
    NOTHING = 2


@dataclass
class Result:
    findings: list[Finding] = field(default_factory=list)
    #: Those of transformed functions that nothing called, so that their arguments were assumed.
    presumed_findings: list[Finding] = field(default_factory=list)
    #: The sites that the code itself ran.
    sites: list[Step] = field(default_factory=list)
    presumed_sites: list[Step] = field(default_factory=list)
    #: The sites of either kind that were checked in part or not at all, with the cause.
    partly_checked: list[Step] = field(default_factory=list)
    not_checked: list[Step] = field(default_factory=list)
    #: The module that was checked alone, and the same with the cause if that was only in part.
    modules: list[Step] = field(default_factory=list)
    partly_checked_modules: list[Step] = field(default_factory=list)
    missing_packages: list[Step] = field(default_factory=list)
    unchecked: list[Step] = field(default_factory=list)
    presumed_unchecked: list[Step] = field(default_factory=list)
    unreadable: list[Step] = field(default_factory=list)
    internal_errors: list[Step] = field(default_factory=list)
    #: The user's functions that were entered, as `path:line` of the definitions that hold them.
    entered: list[str] = field(default_factory=list)
    need: int = Need.NOTHING
    #: What was at each path that the run looked at.
    dependencies: dict[str, str] = field(default_factory=dict)
    #: As in `Finder`. Only a check in an editor notes them.
    members_read: frozenset[tuple[str, int]] | None = None
