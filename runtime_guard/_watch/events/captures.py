"""What a tracer makes of the program: Dynamo's breaks and recompiles, and what a trace freezes or drops."""

from __future__ import annotations

import time
from types import CodeType, FrameType

import torch
from torch import Tensor

from tlint.judging.rulebook import all_rules
from tlint.vocabulary.capture_events import AliasedResult, Frozen, Specialized, StateChange, Untraceable
from tlint.vocabulary.events import Event
from tlint.vocabulary.evidence import Evidence
from tlint.vocabulary.findings import Effect, Step
from tlint.vocabulary.transforms import Level, Mode, Stack

from ..._private import compilers
from ..findings.listeners import ACTIVE
from ..findings.pending import pending_in
from ..findings.reporting import report
from ..findings.suspects import Suspect, absolute, step_at, suspect_of, suspect_of_error
from ..stack.calls import THREAD, Call, live_calls, stack_of, trail_from
from ..stack.operation import Operation
from ..stack.places import BLAMABLE, Spot, Trail, traced_trail
from ..taint import spreading

#: A function is compiled twice for a size or a number that then turns dynamic, and again for a gradient mode.
_SUSPICIOUS, _TOO_OFTEN = 3, 5
_CLOCKS = (time.time, time.time_ns, time.perf_counter, time.monotonic, time.process_time)
_NUMBERS = {"__int__": "int()", "__float__": "float()", "__index__": "an index", "__bool__": "if"}
#: The watched lines of each code's last compilation, by its file and first line.
_TRACED: dict[tuple[str, int], tuple[Step, ...]] = {}


def graph_broke(record: compilers.Break) -> None:
    call = THREAD.calls[-1] if THREAD.calls else None
    if call is None or call.level.mode is not Mode.COMPILE:
        return
    call.has_broken = True
    trail = traced_trail(record.frames)
    if not record.is_asked_for and any(spot.role in BLAMABLE for spot in trail):
        event = Untraceable(
            stack=stack_of(THREAD.calls), op=record.kind, kind="seen", refused_by=frozenset(["compile"])
        )
        if suspect := suspect_of(event, [Effect.WASTE], (*trail, *call.site)):
            report(suspect)


def compiled(call: Call, compilation: compilers.Compilation) -> None:
    """Dynamo has built a graph. A line that it traced without a break has none."""
    if not call.has_broken:
        codes = [rule.code for rule in all_rules() if Untraceable in rule.events]
        call.visits.judged.update((path, line, code) for path, line, _ in call.visits.ran for code in codes)
    if compilation.count >= _SUSPICIOUS:
        steps = (Step(absolute(path), line, "it is traced again") for path, line, _ in sorted(call.visits.ran))
        _TRACED[_place_of(compilation.code)] = tuple(steps)
        if suspect := recompiled(call, compilation, exceeds_limit=False):
            report(suspect, Evidence.SEEN if compilation.count >= _TOO_OFTEN else Evidence.FITTING)


def recompiled(call: Call, compilation: compilers.Compilation, *, exceeds_limit: bool) -> Suspect | None:
    code = compilation.code
    start = Spot(*_place_of(code), code.co_name)
    event = Specialized(stack=(call.level,), op=code.co_name, what="unknown", changes=True, exceeds_limit=exceeds_limit)
    suspect = suspect_of(event, list(Effect), (start, *call.site)) if start.role in BLAMABLE else None
    if suspect:
        guards = (
            step_at(spot, "Dynamo's check of this fails") for spot in traced_trail(compilation.failed_check())[::-1]
        )
        suspect.asides = (*guards, *_TRACED.get(_place_of(code), ()))
    return suspect


def _place_of(code: CodeType) -> tuple[str, int]:
    return code.co_filename, code.co_firstlineno


def refusal(error: BaseException, stack: Stack, trail: Trail) -> Suspect | None:
    """Account for an error by the kind that Dynamo gave it."""
    kind = compilers.kind_of_break(error)
    branches = (*stack, Level(Mode.COMPILE, compilers.branching_operator(error) or "", fullgraph=True))
    event: Event
    if not kind or "exception" in kind.lower():  # The program raised that itself.
        return None
    if branches[-1].name and "alias" in kind.lower():
        event = AliasedResult(stack=branches, op="return")
    elif branches[-1].name and ("mutation" in kind.lower() or "side effect" in kind.lower()):
        event = StateChange(stack=branches, op="a write", kind="other")
    else:
        tracers, is_break = frozenset(["compile", "fullgraph", "strict"]), compilers.is_graph_break(error)
        event = Untraceable(stack=stack, op=kind, kind="seen", refused_by=tracers, breaks_raise=is_break)
    return suspect_of_error(event, trail)


def _fits(event: Event, trail: Trail) -> None:
    """The guard does not see the graph's later calls, so these facts can only back a claim."""
    if suspect := suspect_of(event, [Effect.WRONG], trail):
        report(suspect, Evidence.FITTING)


def length_taken(tensor: Tensor, frame: FrameType) -> None:
    calls = live_calls()
    mode = calls[-1].level.mode if calls else None
    event = Frozen(stack=stack_of(calls), op="len()", what="size", differs=True)
    if mode is Mode.TRACE and ACTIVE.lines and calls[-1].traced in spreading.taints_in(tensor):
        _fits(event, trail_from(frame))
    elif mode is Mode.EXPORT and tensor.dim() and isinstance(tensor.shape[0], torch.SymInt):
        pending_in(calls[-1]).late_error = suspect_of_error(event, trail_from(frame))


def number_taken(operation: Operation) -> None:
    """Under `jit.trace` a size is a tensor, which none of the inputs' values went into."""
    call = operation.calls[-1] if operation.calls else None
    if (
        call
        and call.traced
        and operation.name in _NUMBERS
        and call.traced not in spreading.taints_in(operation.tensors)
    ):
        event = Frozen(stack=stack_of(operation.calls), op=_NUMBERS[operation.name], what="size", differs=True)
        _fits(event, trail_from(operation.frame))


def builtin_called(function: object, frame: FrameType) -> None:
    if any(function is clock for clock in _CLOCKS):
        op = f"time.{getattr(function, '__name__', '')}"
        _fits(Frozen(stack=stack_of(live_calls()), op=op, what="clock", differs=True), trail_from(frame))


def stored(name: str, value: object, trail: Trail, calls: list[Call]) -> None:
    if isinstance(value, Tensor) and calls[-1].traced in spreading.taints_in(value):
        _fits(StateChange(stack=stack_of(calls), op=name, kind="tensor", feeds_back=True), trail)


def forget() -> None:
    _TRACED.clear()
