"""The analyzer's entry: scripts run first, then what they did not reach, then the callers of what was left open."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from tlint.program.files import Files
from tlint.program.modules import Program

from .cache import Cache
from .merging import merge
from .request import Outcome, Request
from .results import Result
from .stack import with_deep_stack
from .starts import Start
from .survey import Survey

#: How many calls up from a transform the search for its function and arguments goes.
_HIGHEST_CALLER = 3
_MOST_CALLERS = 12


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
        request, survey = self._request, self._survey
        scripts, functions, aliases = survey.first_starts()
        self._planned = len(scripts) + len(functions)
        self._interpret(scripts)
        reached = {place for start in scripts for place in self.results[start].entered}
        functions += [caller for alias in dict.fromkeys(aliases) for caller in survey.callers(alias)[:_MOST_CALLERS]]
        self._climb(functions, reached)
        assumed = {target: list(survey.assumed(target)) for target in request.assumed}
        self._interpret(start for starts in assumed.values() for start in starts)
        outcome = merge(self.results, frozenset(request.files))
        unreadable = {
            step.path: step for step in (*outcome.unreadable, *filter(None, map(survey.unreadable, request.files)))
        }
        for path in request.project_files:
            self._cache.keep(path, "syntax")
        self._cache.save()
        unmatched = tuple(target for target, starts in assumed.items() if not starts)
        return replace(outcome, unreadable=tuple(sorted(unreadable.values())), unmatched=unmatched)

    def _climb(self, starts: list[Start], reached: set[str]) -> None:
        """Run the functions, then the callers of those that need one."""
        for height in range(_HIGHEST_CALLER + 1):
            starts = [each for each in dict.fromkeys(starts) if each.place not in reached or not each.name]
            starts = [each for each in starts if each not in self.results]
            self._interpret(starts)
            if height < _HIGHEST_CALLER:
                needy = [each for each in starts if each.name and self._needs_callers(each, is_holder=not height)]
                starts = [caller for each in needy for caller in self._survey.callers(each.name)[:_MOST_CALLERS]]

    def _needs_callers(self, start: Start, *, is_holder: bool) -> bool:
        result = self.results[start]
        return result.needs_callers and bool(is_holder or result.sites or result.presumed_sites)

    def _interpret(self, starts: Iterable[Start]) -> None:
        for start in starts:
            key = "|".join(map(str, start))
            result = self.results.get(start) or self._cache.result(key)
            if result is None:
                from .interpret import interpret  # A run that the cache answers loads no interpreter.

                self._cache.put(key, result := interpret(self.program, self._request, start))
            self.results[start] = result
            if self._request.progress:
                self._request.progress(len(self.results), max(self._planned, len(self.results)))
