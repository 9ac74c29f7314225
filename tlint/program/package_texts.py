"""Which parts of a large package of the user's hold a name. A text search spares opening them all."""

from __future__ import annotations

import os
from collections.abc import Iterable

from .files import Files


class PackageTexts:
    def __init__(self, files: Files, folder: str, paths: Iterable[str]) -> None:
        self._files, self._prefix = files, os.path.join(folder, "")
        #: What an answer depends on.
        self.digests = {path: files.digest(path) for path in sorted(paths) if path.startswith(self._prefix)}
        self._lacking: dict[str, frozenset[str]] = {}

    def parts_lacking(self, name: str) -> frozenset[str]:
        """Return the modules and packages directly in this one whose files never write the name."""
        if name not in self._lacking:
            needle, files = name.encode(), self._files
            holding = (path for path in self.digests if not files.is_readable(path) or needle in files.content(path))
            self._lacking[name] = frozenset(map(self._part, self.digests)).difference(map(self._part, holding))
        return self._lacking[name]

    def _part(self, path: str) -> str:
        return path.removeprefix(self._prefix).partition(os.sep)[0].removesuffix(".py")
