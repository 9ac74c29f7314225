"""An operation that may be a fault, and the finding that it makes."""

from __future__ import annotations

import ast
import linecache
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from tlint.judging.rulebook import judge
from tlint.vocabulary.capture_events import Untraceable
from tlint.vocabulary.events import Event
from tlint.vocabulary.findings import Effect, Finding, Span, Step, Verdict
from tlint.vocabulary.rule import Conditions, Rule
from tlint.vocabulary.transforms import transform_names

from ..._private import TORCH_VERSION
from ..._private.compilers import is_jit_tracing
from ..._private.functorch import is_lazy
from ..stack import syntax
from ..stack.calls import Sites, current_sites
from ..stack.marks import Taint
from ..stack.places import BLAMABLE, Role, Spot, Trail

_CONDITIONS = Conditions(TORCH_VERSION)
RAISES = (Effect.ERROR, Effect.CRASH)


@dataclass(eq=False)
class Suspect:
    event: Event
    rule: Rule
    verdict: Verdict
    trail: Trail
    #: The device and the shape of the tensor at issue.
    details: tuple[tuple[str, str], ...] = ()
    #: Lines that are not on the way to the operation but belong in its trace.
    asides: tuple[Step, ...] = ()
    #: Where the transforms were called.
    sites: Sites = field(default_factory=current_sites)
    taint: Taint | None = None
    #: The value is a Python number or a NumPy array.
    tentative: bool = False
    #: The same facts fit sound code.
    only_fitting: bool = False

    @property
    def fault(self) -> Spot:
        return next((spot for spot in self.trail if spot.role in BLAMABLE), self.trail[0])

    def finding(self, error: BaseException | None = None) -> Finding:
        anchor = next((spot for spot in self.trail if spot.role is Role.USER), self.fault)
        transforms = transform_names(self.event.stack)
        details = {
            **dict(self.details),
            "stack": " > ".join(transforms),
            "test": current_test(),
            "error": summary_of(error) if error else "",
        }
        return Finding(
            code=self.rule.code,
            name=self.rule.name,
            effect=self.verdict.effect,
            span=span_of(anchor),
            message=self.verdict.message,
            help=(anchor != self.fault and self.verdict.workaround) or self.verdict.help,
            transforms=transforms,
            trace=self._trace(),
            details=tuple((key, text) for key, text in details.items() if text),
        )

    def _trace(self) -> tuple[Step, ...]:
        steps = []
        trail = [self.trail[0], *(spot for spot in self.trail[1:] if spot.role in BLAMABLE)]
        for spot, inner in zip(trail[:0:-1], trail[-2::-1], strict=True):
            names = [name for site, name in self.sites if site == spot]
            note = f"`{' > '.join(names)}` runs" if names else f"`{spot.function}` calls"
            steps.append(step_at(spot, f"{note} `{inner.function}`"))
        return (*steps, *self.asides, step_at(self.trail[0], _last_note(self.event)))


def _last_note(event: Event) -> str:
    if isinstance(event, Untraceable) and event.kind == "seen":  # Its `op` is Dynamo's reason, and no code.
        return "the graph breaks here"
    return "it happens here" if event.op.startswith(("a ", "this ")) else f"`{event.op}` runs here"


def suspect_of(event: Event, effects: Sequence[Effect], trail: Trail, subject: Tensor | None = None) -> Suspect | None:
    """Return a suspect, if some rule gives the event one of these effects."""
    verdicts = [pair for pair in judge(event, _CONDITIONS) if pair[1].effect in effects]
    if not (verdicts and trail):
        return None
    rule, verdict = max(verdicts, key=lambda pair: pair[1].effect.severity)
    return Suspect(event, rule, verdict, trail, details_of(subject))


def suspect_of_error(event: Event, trail: Trail, subject: Tensor | None = None) -> Suspect | None:
    """Judge an operation that has raised. What a rule calls fragile has then broken."""
    suspect = suspect_of(replace(event, reaches_result=True), (*RAISES, Effect.FRAGILE), trail, subject)
    if suspect and suspect.verdict.effect is Effect.FRAGILE:
        suspect.verdict, suspect.only_fitting = replace(suspect.verdict, effect=Effect.ERROR), True
    return suspect


def effects_of(event: Event) -> set[Effect]:
    return {verdict.effect for _, verdict in judge(event, _CONDITIONS)}


def details_of(tensor: Tensor | None) -> tuple[tuple[str, str], ...]:
    if tensor is None:
        return ()
    # The JIT tracer would record the question.
    has_shape = not (is_lazy(tensor) or tensor.is_nested or is_jit_tracing())
    return ("device", str(tensor.device)), ("shape", str(list(tensor.shape)) if has_shape else "unknown")


def current_test() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]


def summary_of(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"


def step_at(spot: Spot, note: str) -> Step:
    return Step(absolute(spot.path), spot.line, note)


def absolute(path: str) -> str:
    return path if path.startswith("<") else os.path.abspath(path)


def span_of(spot: Spot) -> Span:
    position = spot.position()
    for node, *_ in syntax.candidates(spot)[:1] if position else ():
        if isinstance(node, ast.If | ast.While | ast.Assert):  # Python places a jump on the whole statement.
            position = syntax.extent(node.test)
    if position is None:
        text = linecache.getline(spot.path, spot.line).rstrip()
        return Span(absolute(spot.path), spot.line, len(text) - len(text.lstrip()) + 1, spot.line, len(text) + 1)
    line, end_line, start, end = position
    return Span(absolute(spot.path), line, _column(spot.path, line, start), end_line, _column(spot.path, end_line, end))


def _column(path: str, line: int, offset: int) -> int:
    text = linecache.getline(path, line)
    return 1 + (len(text.encode()[:offset].decode(errors="ignore")) if text else offset)
