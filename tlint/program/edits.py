"""Tells when an edit stays inside one method, so that it cannot matter to a run that has not read that method."""

from __future__ import annotations

from typing import NamedTuple

from tlint.syntax import ir

from .modules import Source


class MethodEdit(NamedTuple):
    path: str
    first_line: int
    #: How many lines the method has gained.
    growth: int

    def moved(self, path: str, line: int) -> int:
        """Return where a line outside the method's body is now."""
        return line + self.growth if path == self.path and line > self.first_line else line


def edited_method(old: Source, new: Source) -> MethodEdit | None:
    """Return the edit of the method that holds all that differs."""
    if any(each.added_folders or each.extends_package for each in (old, new)):
        return None
    pairs = enumerate(zip(old.lines, new.lines, strict=False), 1)
    changed = next((line for line, (one, other) in pairs if one != other), 0)
    before, after = _last_method(old, changed), _last_method(new, changed)
    if not (before and after and _heading(before) == _heading(after)):
        return None
    if old.lines[before.lines.stop - 1 :] != new.lines[after.lines.stop - 1 :]:
        return None
    is_inside = changed in before.lines or changed in after.lines
    return MethodEdit(new.path, after.lines.start, len(after.lines) - len(before.lines)) if is_inside else None


def _heading(method: ir.Entry) -> object:
    return method.lines.start, method.binds, method.acts_on


def _last_method(source: Source, line: int) -> ir.Entry | None:
    """Return the last one that begins on this line or above it."""
    methods = [each for entry in source.entries for each in entry.members if each.kind == "def"]
    return next((each for each in reversed(methods) if each.lines.start <= line), None)
