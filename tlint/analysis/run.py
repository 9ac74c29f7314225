"""The analyzer's entry: scripts and hooks run first, then the functions and the modules that they did not reach."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from sys import intern
from typing import TYPE_CHECKING

from tlint.program.edits import edited_method
from tlint.program.files import Files
from tlint.program.modules import Parses, Program, Source
from tlint.vocabulary.findings import Step

from .cache import Cache
from .merging import merge
from .request import Outcome, Request, Target
from .results import Need, Result
from .search.callers import callers, in_subclasses
from .search.survey import Survey
from .stack import with_deep_stack
from .starts import Start
from .syntax_check import SyntaxProblem, syntax_error
from .workers import Workers

if TYPE_CHECKING:
    from .machines import Machines

#: How many calls up from a transform the search for its function and arguments goes.
_HIGHEST_CALLER = {Need.TRANSFORMED: 3, Need.CONTEXT: 2, Need.NOTHING: 0}
#: With fewer new files or starts, starting a process costs more than it saves.
_FEWEST_TO_SHARE = 48
_FILES_PER_TASK = 6


def analyze(request: Request) -> Outcome:
    return _Analysis(request).run()


def results_at(request: Request, starts: Sequence[Start]) -> dict[Start, Result]:
    """Run these starts and no others, and merge nothing."""
    return _Analysis(request).run_only(starts)


class FlowOracle:
    """Answers questions about the value that a line cuts off from its gradient."""

    def __init__(self, request: Request) -> None:
        self._analysis = _Analysis(request)
        self._analysis.run()

    def flows_back(self, path: str, line: int) -> bool | None:
        """Say whether it flows back into the result; `None` if that is unknown."""
        from .cut_queries import flows  # It imports the interpreter.

        analysis = self._analysis
        return with_deep_stack(lambda: flows(analysis.program, analysis.request, self._starts(path), path, line))

    def _starts(self, path: str) -> list[Start]:
        return [start for start, result in self._analysis.results.items() if path in result.dependencies]


def _interpret(analysis: _Analysis, starts: Sequence[Start]) -> list[Result]:
    from .interpret import interpret  # A run that the cache answers loads no interpreter.

    results = []
    analysis.machines.expect(starts)
    for start in starts:
        results.append(interpret(analysis.machines, start))
        gc.collect(0)  # The run's heap is all young garbage now. Later it would be scanned again and again.
    if analysis.program.forget_old_sources():
        analysis.machines.clear()
    return results


def _check_syntax(analysis: _Analysis, paths: Sequence[str]) -> dict[str, SyntaxProblem | None]:
    return {path: syntax_error(Source(path, analysis.program.files)) for path in paths}


class _Analysis:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.program = Program(
            Files(request.contents), request.project_files, request.roots, request.site_paths, request.editables
        )
        self.results: dict[Start, Result] = {}
        self._cache = Cache(request, self.program.files)
        if request.memory:
            self._adopt(request.memory.parses)
        self._survey = Survey(self.program, request, self._cache)
        #: Every result so far, also those that served only the search.
        self._known: dict[Start, Result] = {}
        #: The starts that wait for their results, each with its task and all the starts of that.
        self._planned: dict[Start, tuple[list[Start], Callable[[], list[Result]]]] = {}
        self._reached: set[str] = set()
        self._new_files = [path for path in request.files if not self._cache.knows(path, "syntax")]
        self._workers = Workers(self)
        self._share_if_many(len(self._new_files))
        self._syntax_tasks: list[Callable[[], dict[str, SyntaxProblem | None]]] = []

    @cached_property
    def machines(self) -> Machines:
        from .machines import Machines

        return Machines(self.program, self.request)

    def _share_if_many(self, pieces: int) -> None:
        # A worker's parses would be lost to the memory, and a server's threads make a fork unsafe.
        if pieces >= _FEWEST_TO_SHARE and not self.request.memory:
            self._workers.start()

    def _adopt(self, parses: Parses) -> None:
        self.program.adopt(parses)
        for path, (digest, old) in parses.items():
            if digest != self.program.files.digest(path) and (edit := edited_method(old, self.program.source(path))):
                self._cache.carry_over(edit, digest)

    def run(self) -> Outcome:
        try:
            return with_deep_stack(self._run)
        finally:
            self._workers.close()
            if self.request.memory:
                self.request.memory.parses = self.program.parses()

    def run_only(self, starts: Sequence[Start]) -> dict[Start, Result]:
        try:
            results = with_deep_stack(lambda: self._results_of(starts))
        finally:
            self._workers.close()
        self._cache.keep_unasked()
        self._cache.save()
        return results

    def _run(self) -> Outcome:
        self._submit_syntax(len(self._new_files) * 3 // 4)  # Enough to keep the workers busy during the survey.
        assumed = self._interpret_all()
        errors = {path: error for task in reversed(self._syntax_tasks) for path, error in task().items()}
        request, cache = self.request, self._cache
        outcome = merge(self.results, frozenset(request.files))
        unreadable = {step.path: step for step in outcome.unreadable}
        for path in request.files:
            if error := cache.about(path, "syntax", partial(errors.__getitem__, path)):
                unreadable[path] = Step(path, *error)
        if len(request.files) < len(request.project_files):
            cache.keep_unasked()
        unreached = self._survey.unreached(outcome.sites)
        unchecked = tuple(sorted({*outcome.unchecked, *unreached}))
        outcome = replace(outcome, not_checked=tuple(sorted({*outcome.not_checked, *unreached})))
        cache.save()
        unmatched = tuple(target for target, starts in assumed.items() if not starts)
        return replace(outcome, unchecked=unchecked, unreadable=tuple(sorted(unreadable.values())), unmatched=unmatched)

    def _submit_syntax(self, count: int) -> None:
        paths, self._new_files = self._new_files[:count], self._new_files[count:]
        for first in range(0, len(paths), _FILES_PER_TASK):
            self._syntax_tasks.append(self._workers.submit(_check_syntax, paths[first : first + _FILES_PER_TASK]))

    def _check_next_file(self) -> bool:
        if self._new_files:
            self._syntax_tasks.append(_check_syntax(self, [self._new_files.pop()]).copy)
        return bool(self._new_files)

    def _interpret_all(self) -> dict[Target, list[Start]]:
        survey = self._survey
        self._start_at(survey.scripts())
        self._note_reached()
        self._start_at(survey.hooks())
        self._note_reached()
        assumed = {target: list(survey.assumed(target)) for target in self.request.assumed}
        self._start_at(chain.from_iterable(assumed.values()))
        modules = [each for each in survey.modules() if not self._is_reached(each)]
        self._plan(modules)  # The workers take these while the climb, whose steps wait for each other, goes on here.
        self._climb()
        self._start_at(modules)
        self._submit_syntax(len(self._new_files))
        return assumed

    def _note_reached(self) -> None:
        transforming = (result for result in self.results.values() if result.sites or result.presumed_sites)
        self._reached = {place for result in transforming for place in result.entered}

    def _is_reached(self, start: Start) -> bool:
        """Say whether a script or a hook has run a function, and so knows better than a start there."""
        return bool(start.name) and not start.assumed and start.place in self._reached

    def _start_at(self, starts: Iterable[Start]) -> None:
        self.results.update(self._results_of([each for each in starts if not self._is_reached(each)]))

    def _climb(self) -> None:
        """Run the functions that hold transforms, and then the callers and subclasses that can tell more of them."""
        survey = self._survey
        aliases = ((alias, path) for path in sorted(survey.in_reach) for alias in survey.uses(path).aliases)
        level = [*survey.functions(), *(each for alias in aliases for each in callers(survey, *alias))]
        seen: set[Start] = set()
        for height in range(max(_HIGHEST_CALLER.values()) + 1):
            found = self._climb_to([each for each in level if each not in seen], height)
            open_ended = [(start, result) for start, result in found.items() if result.need != Need.NOTHING]
            inherited = [each for start, result in open_ended for each in in_subclasses(survey, start, result.entered)]
            self._start_at(inherited)
            seen.update(level)
            level = [
                caller
                for start, result in open_ended
                if height < _HIGHEST_CALLER[Need(result.need)] and start.name
                if result.sites or result.presumed_sites or not height
                for caller in callers(survey, start.name, start.path)
            ]

    def _climb_to(self, starts: list[Start], height: int) -> dict[Start, Result]:
        """A function that a script has reached runs only to show whether its other callers are worth a run."""
        found = self._results_of([each for each in dict.fromkeys(starts) if self._leads_further(each, height)])
        self.results.update({start: result for start, result in found.items() if not self._is_reached(start)})
        return found

    def _leads_further(self, start: Start, height: int) -> bool:
        if not self._is_reached(start):
            return True
        if not all(map(self._is_reached, in_subclasses(self._survey, start, self._reached))):
            return True
        above = callers(self._survey, start.name, start.path) if height < max(_HIGHEST_CALLER.values()) else ()
        return any(each not in self.results and self._leads_further(each, height + 1) for each in above)

    def _plan(self, starts: Sequence[Start]) -> None:
        """One task holds the starts of one file, so that only one process parses it."""
        by_file: dict[str, list[Start]] = {}
        for start in dict.fromkeys(starts):
            if start in self._known or start in self._planned:
                continue
            if result := self._cache.result(start):
                self._known[start] = result
            else:
                by_file.setdefault(start.path, []).append(start)
        self._share_if_many(sum(map(len, by_file.values())))
        for batch in by_file.values():
            task = self._workers.submit(_interpret, batch, self._check_next_file)
            self._planned.update(dict.fromkeys(batch, (batch, task)))

    def _results_of(self, starts: Sequence[Start]) -> dict[Start, Result]:
        self._plan(starts)
        for wanted in reversed(starts):
            if wanted not in self._known:
                batch, task = self._planned[wanted]
                for start, result in zip(batch, task(), strict=True):
                    # A worker's result brings its own copy of each path, and most results have the same hundred.
                    result.dependencies = {intern(path): intern(seen) for path, seen in result.dependencies.items()}
                    self._known[start] = result
                    self._cache.put(start, result)
                    del self._planned[start]
                if self.request.progress:
                    self.request.progress(len(self._known), len(self._known) + len(self._planned))
        return {start: self._known[start] for start in starts}
