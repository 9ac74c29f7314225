"""What one run of the interpreter has seen."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from tlint.judging.rulebook import judge
from tlint.syntax import ir
from tlint.syntax.places import Place
from tlint.values.graph import Link, Occurrence
from tlint.values.paths import Arms, answers
from tlint.vocabulary.events import Event
from tlint.vocabulary.findings import Effect, Step, Verdict
from tlint.vocabulary.rule import Conditions, Rule


@dataclass(slots=True, eq=False)
class Judgement:
    occurrence: Occurrence
    event: Event
    rule: Rule
    verdict: Verdict
    #: Under plain autograd: the backward pass that suffers.
    backward: Link | None = None
    #: Further steps for the trace.
    origins: tuple[tuple[Place, str], ...] = ()

    @property
    def is_break(self) -> bool:
        return self.rule.name == "graph-break" and self.verdict.effect is Effect.WASTE


@dataclass(eq=False)
class Log:
    conditions: Conditions
    occurrences: list[Occurrence] = field(default_factory=list)
    judgements: list[Judgement] = field(default_factory=list)
    #: The transform sites that ran, with their names.
    sites: dict[Place, str] = field(default_factory=dict)
    #: Those where something could not be followed, and those where nothing could, each with the cause.
    partly_checked: dict[Place, str] = field(default_factory=dict)
    not_checked: dict[Place, str] = field(default_factory=dict)
    #: Where the module is defined that the run checks alone.
    module: Place | None = None
    #: The packages that were needed and not found, each with the first line that needed it.
    missing: dict[str, Place] = field(default_factory=dict)
    #: What could not be followed, by the user's line that led there.
    unchecked: dict[Place, str] = field(default_factory=dict)
    #: The user's tests of settings: where each question is asked, and the answer that makes the test true.
    settings: dict[Hashable, tuple[Place, bool]] = field(default_factory=dict)
    #: When arms ran that may never be taken, and whether even the user's own faults there go unreported.
    unsure_times: list[tuple[range, bool]] = field(default_factory=list)
    internal_errors: list[Step] = field(default_factory=list)
    entered: set[ir.Function] = field(default_factory=set)
    #: The occurrences whose product reached a result.
    flowed: set[Occurrence] = field(default_factory=set)
    #: Something that mattered was known only to the callers of the function where the run began.
    needs_callers: bool = False
    #: A made-up call left a parameter to its default.
    took_default: bool = False
    #: The code parsed its command line, so other options might take it elsewhere.
    read_options: bool = False
    #: A transform ran other than a backward pass or a `compile` that may break its graph.
    saw_strict_transform: bool = False

    def is_behind_setting(self, arms: Arms) -> bool:
        return any(question in self.settings for question in answers(arms))

    def follow_on(self, earlier: Log) -> None:
        """Take in an earlier run from the same start, which came to no transform."""
        self.judgements[:0] = earlier.judgements
        self.missing |= earlier.missing
        self.unchecked |= earlier.unchecked
        self.settings |= earlier.settings
        self.entered |= earlier.entered
        self.needs_callers |= earlier.needs_callers
        self.read_options |= earlier.read_options

    def judge(
        self,
        occurrence: Occurrence,
        event: Event,
        backward: Link | None = None,
        *origins: tuple[Place, str] | None,
    ) -> None:
        for rule, verdict in judge(event, self.conditions):
            if not (occurrence.caught and verdict.effect is Effect.ERROR):
                steps = tuple(filter(None, origins if any(origins) else [occurrence.origin]))
                self.judgements.append(Judgement(occurrence, event, rule, verdict, backward, steps))
