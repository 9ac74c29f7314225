"""Which members of a large package of the user's hold a name. A text search spares opening them all."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from .files import Files

_STAR_IMPORT = re.compile(rb"from[ \t]+(\.*)[\w.]*[ \t]+import[ \t]*\*")


class PackageTexts:
    """A member is a module or a package directly in this one."""

    def __init__(self, files: Files, folder: str, paths: Iterable[str]) -> None:
        self._files, self._prefix = files, os.path.join(folder, "")
        self._paths = sorted(path for path in paths if path.startswith(self._prefix))
        listings = sorted({os.path.join(os.path.dirname(path), "") for path in self._paths})
        #: What an answer depends on.
        self.digests = {path: files.digest(path) for path in self._paths + listings}
        self._closed = self._members(self._paths) - self._members(filter(self._may_hold_anything, self._paths))
        self._lacking: dict[str, frozenset[str]] = {}

    def members_lacking(self, name: str) -> frozenset[str]:
        if name not in self._lacking:
            needle, files = name.encode(), self._files
            holding = (path for path in self._paths if files.is_readable(path) and needle in files.content(path))
            self._lacking[name] = self._closed - self._members(holding)
        return self._lacking[name]

    def _may_hold_anything(self, path: str) -> bool:
        """A star import from outside its member brings names that the member never writes."""
        if not self._files.is_readable(path):
            return True
        depth = path.removeprefix(self._prefix).count(os.sep)
        return any(not 0 < len(dots) <= depth for dots in _STAR_IMPORT.findall(self._files.content(path)))

    def _members(self, paths: Iterable[str]) -> frozenset[str]:
        return frozenset(path.removeprefix(self._prefix).partition(os.sep)[0].removesuffix(".py") for path in paths)
