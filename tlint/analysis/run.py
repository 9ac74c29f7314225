"""The analyzer's entry: scripts run first, then what they did not reach, then the callers of what was left open."""

from __future__ import annotations

import heapq
from dataclasses import replace
from functools import partial
from itertools import chain

from tlint.program.files import Files
from tlint.program.modules import Program
from tlint.vocabulary.findings import Step

from .cache import Cache
from .merging import merge
from .request import Outcome, Request, Target
from .results import Need, Result
from .stack import with_deep_stack
from .starts import Start
from .survey import Survey
from .syntax_check import SyntaxCheck

#: How many calls up from a transform the search for its function and arguments goes.
_HIGHEST_CALLER = 3
#: How much that search may cost in all, in steps. Only a project of many thousand lines uses it up.
_CLIMBING_COST = 12_000
#: The callers of a backward pass or a lenient `compile` seldom add a finding, so they are given less of it.
_CONTEXT_PENALTY = 3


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


class _Analysis:
    def __init__(self, request: Request) -> None:
        self._request = request
        self.program = Program(Files(request.contents), request.project_files, request.roots, request.site_paths)
        self._cache = Cache(request, self.program.files)
        self._survey = Survey(self.program, request, self._cache)
        self.results: dict[Start, Result] = {}
        self._planned = 0

    def run(self) -> Outcome:
        request, cache = self._request, self._cache
        syntax = SyntaxCheck(self.program.files, [path for path in request.files if not cache.knows(path, "syntax")])
        try:
            assumed = self._interpret_all()
        finally:
            verdicts = syntax.finish()
        outcome = merge(self.results, frozenset(request.files))
        unreadable = {step.path: step for step in outcome.unreadable}
        for path in request.files:
            if error := cache.about(path, "syntax", partial(verdicts.__getitem__, path)):
                unreadable[path] = Step(path, int(error[0]), str(error[1]))
        for path in request.project_files:
            cache.keep(path, "syntax")
        cache.save()
        unmatched = tuple(target for target, starts in assumed.items() if not starts)
        return replace(outcome, unreadable=tuple(sorted(unreadable.values())), unmatched=unmatched)

    def _interpret_all(self) -> dict[Target, list[Start]]:
        scripts, functions, further = self._survey.first_starts()
        self._planned = len(scripts) + len(functions)
        for start in scripts:
            self._interpret(start)
        reached = {place for start in scripts for place in self.results[start].entered}
        functions = [each for each in functions if each.place not in reached]
        for start in functions:
            self._interpret(start)
        self._climb(functions, further, reached)
        assumed = {target: list(self._survey.assumed(target)) for target in self._request.assumed}
        for start in chain.from_iterable(assumed.values()):
            self._interpret(start)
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
                result = self._interpret(start)
                budget -= result.cost * (1 if need == Need.TRANSFORMED else _CONTEXT_PENALTY)
                if start.name and (result.sites or result.presumed_sites):
                    heapq.heappush(queue, (result.need, height, False, start))

    def _interpret(self, start: Start) -> Result:
        key = "|".join(map(str, start))
        result = self.results.get(start) or self._cache.result(key)
        if result is None:
            from .interpret import interpret  # A run that the cache answers loads no interpreter.

            self._cache.put(key, result := interpret(self.program, self._request, start))
        self.results[start] = result
        if self._request.progress:
            self._request.progress(len(self.results), max(self._planned, len(self.results)))
        return result
