"""Gives each claim its status, and adds what only the guard found."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tlint.confirm import claims
from tlint.confirm.records import Evidence, Notice, Record, Run, Sighting
from tlint.sources.store import Sources
from tlint.vocabulary.findings import Effect, Finding, Step

#: Whether the value that is cut off on a line flows back into the transform's result, if the analyzer can tell.
AskFlow = Callable[[str, int], bool | None]

_TRACERS = {"compile", "export"}
_TRANSFORM_REFUSES = r"vmap|functorch|[Bb]atching rule|forward AD|INTERNAL ASSERT"
_TRACER_REFUSES = (
    rf"^(Unsupported|UserError|Guard|Torch|Internal|Backend|Uncaptured|Data|Dynamic|Fake|Pending|Constraint)"
    rf"|[Ff]ake ?[Tt]ensor|[Uu]ninitialized|[Ss]ym(Int|bolic)|subclass|{_TRANSFORM_REFUSES}"
)
_NOT_A_GPU = ("", "cpu", "meta")


@dataclass(frozen=True)
class Testimony:
    """All that the processes of one command recorded."""

    sightings: list[Sighting]
    runs: list[Run]
    #: Every process was measured, so a line that none reports never ran.
    is_complete: bool
    sources: Sources

    @classmethod
    def of(cls, records: Sequence[Record]) -> Testimony:
        kinds = [record.kind for record in records if isinstance(record, Notice)]
        sightings = list(_strongest(record for record in records if isinstance(record, Sighting)))
        runs = list(dict.fromkeys(record for record in records if isinstance(record, Run)))
        return cls(sightings, runs, 0 < kinds.count("watching") <= kinds.count("covered"), Sources())


def weigh(claimed: Sequence[Finding], testimony: Testimony, ask: AskFlow) -> list[Finding]:
    """Return the claims and the discoveries, each with its status."""
    backing: dict[Finding, Sighting] = {}
    discovered = []
    for sighting in testimony.sightings:
        fits = {claim: likeness for claim in claimed if (likeness := claims.likeness(claim, sighting))}
        for claim in fits:
            if fits[claim] == max(fits.values()):
                backing.setdefault(claim, sighting)
        if not fits and _stands_alone(sighting, ask):
            discovered.append(replace(sighting.finding, status="discovered"))
    judged = [_confirmed(claim, backing[claim]) if claim in backing else _unseen(claim, testimony) for claim in claimed]
    return judged + discovered


def unexercised(sites: Iterable[Step], testimony: Testimony) -> tuple[Step, ...]:
    """Return the transform sites that the command never called."""

    def is_exercised(site: Step) -> bool:
        runs = (run for run in testimony.runs if claims.names_of((site.note,)) <= claims.names_of(run.transforms))
        return any(site.note == claims.PLAIN or claims.starts(site, run, testimony.sources) for run in runs)

    return tuple(site for site in sites if not is_exercised(site))


def _strongest(sightings: Iterable[Sighting]) -> Iterator[Sighting]:
    """Yield one sighting of each fault, the best first."""
    best: dict[object, Sighting] = {}
    for sighting in sorted(sightings, key=_strength, reverse=True):
        best.setdefault((sighting.finding.code, sighting.finding.span, sighting.fault), sighting)
    for sighting in best.values():
        if sighting.evidence is Evidence.PENDING:
            # The process died. An operation that should raise never returned; a cut value was still on its way.
            yield replace(
                sighting, evidence=Evidence.LIKELY if sighting.finding.effect is Effect.WRONG else Evidence.SEEN
            )
        elif sighting.evidence is not Evidence.CLEARED:
            yield sighting


def _strength(sighting: Sighting) -> tuple[int, int, int]:
    return sighting.evidence, sighting.finding.effect.severity, len(sighting.finding.trace)


def _stands_alone(sighting: Sighting, ask: AskFlow) -> bool:
    if sighting.evidence in (Evidence.SEEN, Evidence.FITTING):
        return sighting.evidence is Evidence.SEEN
    flows = ask(*sighting.fault)
    return sighting.evidence is Evidence.LIKELY if flows is None else flows


def _confirmed(claim: Finding, sighting: Sighting) -> Finding:
    seen = sighting.finding
    if claim.effect is Effect.FRAGILE:
        claim = replace(claim, effect=seen.effect, message=seen.message)
    # The guard may have followed the fault further, such as into a library.
    trace = claim.trace if sighting.fault in claims.trace_lines(claim) else seen.trace
    return replace(claim, status="confirmed", details=seen.details, trace=trace)


def _unseen(claim: Finding, testimony: Testimony) -> Finding:
    lines = claims.lines_of(claim)
    runs = [run for run in testimony.runs if claims.is_under(claim, run, testimony.sources)]
    for run in runs:
        if run.raised and run.raised[0] in lines and _is_refusal(run) and claim.effect is not Effect.WRONG:
            effect = Effect.ERROR if claim.effect is Effect.FRAGILE else claim.effect
            details = (*run.details, ("stack", " > ".join(run.transforms)))
            return replace(claim, status="confirmed", effect=effect, details=tuple(pair for pair in details if pair[1]))
    devices = {device for run in runs if _clears(run, claim) for device in _devices(run, claim)}
    has_failed = any(run.end == "failed" for run in runs)
    on_gpu = bool(devices.difference(_NOT_A_GPU))
    if devices and not has_failed and (on_gpu or not claim.needs_gpu):
        shown = ", ".join(sorted(filter(None, devices)))
        return replace(claim, status="refuted", details=(("device", shown),) if shown else ())
    return replace(claim, status="not-reached", details=(("reason", _reason(claim, runs, testimony)),))


def _is_refusal(run: Run) -> bool:
    """Tell whether it was the transform that raised, and not an error that the line would have anyway."""
    error = dict(run.details).get("error", "")
    return bool(re.search(_TRACER_REFUSES if _TRACERS & set(run.transforms) else _TRANSFORM_REFUSES, error))


def _devices(run: Run, claim: Finding) -> set[str]:
    lines = claims.lines_of(claim)
    if claim.name == "transform-args" and not lines.isdisjoint(run.sites):
        return {""}  # The line at issue is the call itself.
    return {device for path, line, device in run.lines if (path, line) in lines}


def _clears(run: Run, claim: Finding) -> bool:
    """A call that failed further on still shows that an earlier line does not raise."""
    if claim.effect is Effect.WRONG and "compile" in run.transforms:
        return False  # That it returned says nothing of what it returned.
    passed_it = claim.effect is Effect.ERROR and claims.lines_of(claim).isdisjoint(run.raised)
    return run.end == "returned" or (run.end == "explained" and passed_it and not _TRACERS & set(run.transforms))


def _reason(claim: Finding, runs: list[Run], testimony: Testimony) -> str:
    lines = claims.lines_of(claim)
    transform = " > ".join(claim.transforms)
    if claim.needs_gpu:
        return "it needs a GPU: the fault does not show on the CPU"
    if any(run.end == "returned" and _devices(run, claim) for run in runs) and "compile" in claim.transforms:
        return "the line ran only in compiled code, where the guard sees no tensors"
    if any(run.end != "began" and (_devices(run, claim) or not lines.isdisjoint(run.raised)) for run in runs):
        return f"the line ran inside `{transform}`, but the call failed for another reason"
    if any(_devices(run, claim) for run in testimony.runs):
        return f"the line ran only outside this `{transform}`"
    return "the line never ran" if testimony.is_complete else "the line never ran a tensor operation"
