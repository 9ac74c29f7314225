"""The analyzer's entry: scripts run first, then what they did not reach, then the callers of what was left open."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from tlint.program.files import Files
from tlint.program.modules import Program, Source
from tlint.vocabulary.findings import Step

from .cache import Cache
from .merging import merge
from .request import Outcome, Request, Target
from .results import Need, Result
from .stack import with_deep_stack
from .starts import Start
from .survey import Survey
from .syntax_check import Verdict, syntax_error
from .workers import Workers

#: How many calls up from a transform the search for its function and arguments goes.
_HIGHEST_CALLER = 3
#: How much that search may cost in all, in steps. Only a project of many thousand lines uses it up.
_CLIMBING_COST = 12_000
#: The callers of a backward pass or a lenient `compile` seldom add a finding, so they are given less of it.
_CONTEXT_PENALTY = 3
#: With fewer new files, starting a process costs more than it saves.
_FEWEST_FILES_TO_SHARE = 48
_FILES_PER_TASK = 6


def analyze(request: Request) -> Outcome:
    return with_deep_stack(_Analysis(request).run)


def flows_to_result(request: Request, path: str, line: int) -> bool | None:
    """Say whether a value that leaves torch on this line flows back into the result, or `None` if that is unknown."""
    from .flows import flows  # It imports the interpreter.

    analysis = _Analysis(request)

    def ask() -> bool | None:
        analysis.run()
        starts = [start for start, result in analysis.results.items() if path in result.dependencies]
        return flows(analysis.program, request, starts, path, line)

    return with_deep_stack(ask)


def _interpret(analysis: _Analysis, start: Start) -> Result:
    from .interpret import interpret  # A run that the cache answers loads no interpreter.

    return interpret(analysis.program, analysis.request, start)


def _check_syntax(analysis: _Analysis, paths: Sequence[str]) -> dict[str, Verdict]:
    return {path: syntax_error(Source(path, analysis.program.files)) for path in paths}


class _Analysis:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.program = Program(Files(request.contents), request.project_files, request.roots, request.site_paths)
        self.results: dict[Start, Result] = {}
        self._cache = Cache(request, self.program.files)
        self._survey = Survey(self.program, request, self._cache)
        self._planned = 0
        self._new_files = [path for path in request.files if not self._cache.knows(path, "syntax")]
        self._workers = Workers(self, is_worthwhile=len(self._new_files) >= _FEWEST_FILES_TO_SHARE)
        self._syntax_tasks: list[Callable[[], dict[str, Verdict]]] = []

    def run(self) -> Outcome:
        try:
            self._submit_syntax(len(self._new_files) // 3)  # Enough to keep the workers busy during the survey.
            assumed = self._interpret_all()
            verdicts = {path: verdict for task in reversed(self._syntax_tasks) for path, verdict in task().items()}
        finally:
            self._workers.close()
        request, cache = self.request, self._cache
        outcome = merge(self.results, frozenset(request.files))
        unreadable = {step.path: step for step in outcome.unreadable}
        for path in request.files:
            if error := cache.about(path, "syntax", partial(verdicts.__getitem__, path)):
                unreadable[path] = Step(path, int(error[0]), str(error[1]))
        for path in request.project_files:
            cache.keep(path, "syntax")
        unchecked = tuple(sorted({*outcome.unchecked, *self._survey.unreached(outcome.sites)}))
        cache.save()
        unmatched = tuple(target for target, starts in assumed.items() if not starts)
        return replace(outcome, unchecked=unchecked, unreadable=tuple(sorted(unreadable.values())), unmatched=unmatched)

    def _submit_syntax(self, count: int) -> None:
        paths, self._new_files = self._new_files[:count], self._new_files[count:]
        for first in range(0, len(paths), _FILES_PER_TASK):
            self._syntax_tasks.append(self._workers.submit(_check_syntax, paths[first : first + _FILES_PER_TASK]))

    def _interpret_all(self) -> dict[Target, list[Start]]:
        scripts, functions, further = self._survey.first_starts()
        self._planned = len(scripts) + len(functions)
        self._interpret(scripts)
        reached = {place for start in scripts for place in self.results[start].entered}
        functions = [each for each in functions if each.place not in reached]
        assumed = {target: list(self._survey.assumed(target)) for target in self.request.assumed}
        self._interpret([*functions, *chain.from_iterable(assumed.values())])
        self._submit_syntax(
            len(self._new_files)
        )  # The climb is one task after another, so the workers do this meanwhile.
        self._climb(functions, further, reached)
        return assumed

    def _climb(self, functions: list[Start], further: list[Start], reached: set[str]) -> None:
        """Run the callers of the functions that need one, the most promising first, as far as the budget goes."""
        # Each entry is a need, a height, and a start whose callers are wanted or which is itself to be run.
        queue = [(self.results[each].need, 0, False, each) for each in functions]
        queue += [(Need.CONTEXT, 1, True, each) for each in further]
        heapq.heapify(queue)
        budget = _CLIMBING_COST
        while queue and budget > 0:
            need, height, is_to_run, start = heapq.heappop(queue)
            if not is_to_run and need < Need.NOTHING and height < _HIGHEST_CALLER:
                for caller in self._survey.callers(start.name):
                    heapq.heappush(queue, (need, height + 1, True, caller))
            elif is_to_run and start not in self.results and not (start.name and start.place in reached):
                self._interpret([start], is_shared=False)
                result = self.results[start]
                budget -= result.cost * (1 if need == Need.TRANSFORMED else _CONTEXT_PENALTY)
                if start.name and (result.sites or result.presumed_sites):
                    heapq.heappush(queue, (result.need, height, False, start))

    def _interpret(self, starts: Sequence[Start], *, is_shared: bool = True) -> None:
        found = {start: result for start in starts if (result := self._cache.result(start))}
        submit = self._workers.submit if is_shared else lambda work, start: partial(work, self, start)
        tasks = {start: submit(_interpret, start) for start in starts if start not in found}
        for start, task in reversed(tasks.items()):
            found[start] = task()
            self._cache.put(start, found[start])
            if self.request.progress:
                done = len(self.results) + len(found)
                self.request.progress(done, max(self._planned, done))
        self.results.update({start: found[start] for start in starts})
