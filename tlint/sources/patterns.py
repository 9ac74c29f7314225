"""Path patterns in the syntax of `.gitignore`.

`pathspec` takes as long to import as a cached run takes in all, and tries its patterns one at a time.
"""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterable
from itertools import groupby

_PIECE = re.compile(r"(?<![^/])\*\*(?:/|$)|\*+|\?|\[[!^]?\]?[^\]]*\]|\\?.", re.DOTALL)


class Patterns:
    """Patterns that are relative to one folder. The last one that matches decides."""

    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self._prefix = os.path.join(folder, "")
        patterns = [pattern for line in lines if (pattern := _trimmed(line))]
        runs = groupby(patterns, key=lambda pattern: pattern.startswith("!"))
        self._runs = [(not negated, _Run(p.removeprefix("!") for p in run)) for negated, run in runs][::-1]

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """Say whether the path itself is matched, is exempted by `!`, or is not mentioned (`None`)."""
        if not self._runs or not path.startswith(self._prefix):
            return None
        relative = path[len(self._prefix) :].replace(os.sep, "/")
        for matched, run in self._runs:
            if run.matches(relative, is_folder):
                return matched
        return None

    def covers(self, path: str, is_folder: bool = False) -> bool:
        """Say whether the path or a folder that holds it is matched."""
        while len(path) > len(self._prefix):
            if self.verdict(path, is_folder):
                return True
            path, is_folder = os.path.dirname(path), True
        return False


class _Run:
    """Patterns that are tried at once. A folder's name is matched with a `/` after it."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._names: set[str] = set()
        by_name, by_path = [], []
        for pattern in patterns:
            stem = pattern.removesuffix("/")
            ending = "/" if pattern.endswith("/") else "/?"
            if "/" in stem:
                by_path.append(_regex(stem.removeprefix("/")) + ending)
            elif re.search(r"[*?\[\\]", stem):
                by_name.append(_regex(stem) + ending)
            else:  # Most are plain names, which need no compiling.
                self._names |= {pattern, stem + "/"}
        self._by_name = re.compile("|".join(by_name), re.DOTALL)
        self._by_path = re.compile("|".join(by_path), re.DOTALL)

    def matches(self, relative: str, is_folder: bool) -> bool:
        mark = "/" if is_folder else ""
        name = relative.rpartition("/")[2] + mark
        return bool(name in self._names or self._by_name.fullmatch(name) or self._by_path.fullmatch(relative + mark))


def _trimmed(line: str) -> str:
    pattern = line.rstrip(" ")
    if pattern.endswith("\\") and pattern != line:
        pattern += " "
    return "" if pattern.startswith("#") else pattern


def _regex(pattern: str) -> str:
    parts = []
    for match in _PIECE.finditer(pattern):
        piece = match[0]
        if piece == "**/":
            parts.append("(?:.+/)?")
        elif piece == "**" and match.end() == len(pattern) and pattern.endswith("/**"):
            parts.append(".+")
        elif piece[0] == "*":
            # A whole part of a path is never empty: `data/*` does not match `data/`.
            parts.append("[^/]+" if pattern[: match.start()][-1:] == "/" and match.end() == len(pattern) else "[^/]*")
        elif piece == "?":
            parts.append("[^/]")
        elif piece[0] == "[" and len(piece) > 1:
            characters = fnmatch.translate(re.sub(r"^\[\^", "[!", piece))
            parts.append("(?!/)" + characters[: characters.rindex("\\")])  # Without its anchor at the end.
        else:
            parts.append(re.escape(piece[-1]))
    return "".join(parts)
