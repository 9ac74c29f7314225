"""Answers `tlint confirm`: does the value that leaves torch on a line flow back into the result?"""

from __future__ import annotations

from collections.abc import Sequence

from tlint.machine.machine import Machine
from tlint.program.modules import Program
from tlint.values.graph import Occurrence
from tlint.vocabulary.events import Construct, DataRead, DataWrite, Escape, RandomDraw

from .driver import drive
from .machines import Machines
from .request import Request
from .starts import Start, holders

_CUTS = (Escape, Construct, DataRead, DataWrite, RandomDraw)


def flows(program: Program, request: Request, starts: Sequence[Start], path: str, line: int) -> bool | None:
    answers = {_flows_from(program, request, start, path, line) for start in starts}
    if answers <= {None}:
        # The source hides the way there, so ask whether it flows into what its own function returns.
        alone = [Start(path, name, first, "vmap grad") for name, first in holders(program.source(path).entries, [line])]
        answers = {_flows_from(program, request, start, path, line) for start in alone if start.name}
    return True if True in answers else False if False in answers else None


def _cuts_on(vm: Machine, path: str, line: int) -> list[Occurrence]:
    cuts = (each for each in vm.log.occurrences if isinstance(each.event, _CUTS) and each.concerns)
    return [each for each in cuts if each.at.path == path and each.at.span.line <= line <= each.at.span.end_line]


def _flows_from(program: Program, request: Request, start: Start, path: str, line: int) -> bool | None:
    vm = drive(Machines(program, request), start)
    here = _cuts_on(vm, path, line)
    return any(each in vm.log.flowed for each in here) if here else None
