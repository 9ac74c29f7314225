"""Has Python parse every given file, so that a broken one is reported. Other cores do it while the analysis runs."""

from __future__ import annotations

import os
import symtable
import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tlint.program.files import Files
from tlint.program.modules import Source
from tlint.sources.errors import SourceError
from tlint.sources.limits import check_nesting
from tlint.syntax.outline import full_outline

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

#: A file's error as its line and its cause, or an empty list.
Verdict = list[int | str]
_FILES_PER_TASK = 8
#: For fewer files, starting a process costs more than it saves.
_FEWEST_FILES = 48
_MOST_WORKERS = 7


def syntax_error(source: Source) -> Verdict:
    error = source.error
    try:
        if not error:
            _parse(source)
    except SourceError as refusal:
        error = refusal
    return [error.line, str(error)] if error else []


def _parse(source: Source) -> None:
    check_nesting(source.text)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            symtable.symtable(source.text, source.path, "exec")  # The cheapest way to have Python parse it.
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        full_outline(source.path, source.text)  # It may be only newer than this Python.


def _check(contents: dict[str, bytes]) -> list[Verdict]:
    files = Files(contents)
    return [syntax_error(Source(path, files)) for path in contents]


class SyntaxCheck:
    """Starts on the files at once. `finish` does whatever the workers have not begun."""

    def __init__(self, files: Files, paths: Sequence[str]) -> None:
        self._files, self._paths = files, paths
        self._pool: ProcessPoolExecutor | None = None
        self._tasks: list[tuple[list[str], Future[list[Verdict]]]] = []
        # Only Linux forks safely, and a fresh interpreter would take longer to start than the work.
        if sys.platform == "linux" and len(paths) >= _FEWEST_FILES and (spare := len(os.sched_getaffinity(0)) - 1):
            self._start(min(spare, _MOST_WORKERS))

    def _start(self, workers: int) -> None:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        readable = [path for path in self._paths if self._files.is_readable(path)]
        try:
            self._pool = ProcessPoolExecutor(workers, get_context("fork"))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The only other thread waits for this one, and holds no lock.
                for first in range(0, len(readable), _FILES_PER_TASK):
                    paths = readable[first : first + _FILES_PER_TASK]
                    self._tasks.append((paths, self._pool.submit(_check, {p: self._files.content(p) for p in paths})))
        except (OSError, NotImplementedError, RuntimeError):
            return  # A sandbox may allow no processes.

    def finish(self) -> dict[str, Verdict]:
        verdicts: dict[str, Verdict] = {}
        for paths, task in reversed(self._tasks):
            if not task.cancel() and not task.exception():
                verdicts.update(zip(paths, task.result(), strict=True))
            else:
                verdicts.update({path: syntax_error(Source(path, self._files)) for path in paths})
        if self._pool:
            self._pool.shutdown()
        return {
            path: verdicts[path] if path in verdicts else syntax_error(Source(path, self._files))
            for path in self._paths
        }
