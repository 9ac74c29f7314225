"""Which of the claims' lines ran, and inside which call, as the `coverage` package measures it."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tlint.vocabulary.evidence import Line

if TYPE_CHECKING:
    from coverage import Coverage

_OUTSIDE = "outside"


class Lines:
    """Python has room for one tracer. If the user's own coverage run or debugger is there first, this stays out."""

    def __init__(self, wanted: Iterable[Line]) -> None:
        self._wanted = set(wanted)
        self._contexts = [_OUTSIDE]
        self._entered = 0
        self._coverage = self._start() if self._wanted and sys.gettrace() is None else None
        self._was_displaced = False

    def enter(self) -> None:
        self._entered += 1
        self._contexts.append(f"call {self._entered}")
        self._switch()

    def leave(self) -> set[Line]:
        """Return the lines that ran since the matching `enter`, less those of calls within it."""
        context = self._contexts.pop()
        self._switch()
        return self._lines_of(context)

    def finish(self) -> set[Line] | None:
        """Return every line that ran, or `None` if some may have been missed."""
        if not self._is_measuring() or self._was_displaced:
            return None
        assert self._coverage is not None
        self._coverage.stop()
        return self._lines_of(None)

    def _start(self) -> Coverage | None:
        try:
            from coverage import Coverage
        except ImportError:
            return None
        if Coverage.current() is not None:
            return None
        paths = sorted({glob.escape(os.path.realpath(path)) for path, _ in self._wanted})
        coverage = Coverage(data_file=None, config_file=False, include=paths)
        coverage.set_option("run:disable_warnings", ["no-data-collected", "already-imported", "trace-changed"])
        coverage.set_option("run:core", "ctrace")  # The other cores report each line once, whatever the context.
        coverage.start()
        coverage.switch_context(_OUTSIDE)
        return coverage

    def _is_measuring(self) -> bool:
        return self._coverage is not None and self._coverage.current() is self._coverage

    def _switch(self) -> None:
        if self._coverage is not None and self._is_measuring():
            self._coverage.switch_context(self._contexts[-1])
        else:
            self._was_displaced = True

    def _lines_of(self, context: str | None) -> set[Line]:
        if self._coverage is None:
            return set()
        data = self._coverage.get_data()
        data.set_query_contexts(None if context is None else [f"^{context}$"])
        ran = {path: set(data.lines(os.path.realpath(path)) or ()) for path in {path for path, _ in self._wanted}}
        return {(path, line) for path, line in self._wanted if line in ran[path]}
