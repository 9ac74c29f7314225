"""A result as the cache holds it: plain data under a key that names its start."""

from __future__ import annotations

from dataclasses import asdict, fields
from typing import Any

from tlint.program.edits import MethodEdit
from tlint.vocabulary.findings import Finding, Step

from .results import Result
from .starts import Start

_STEP_LISTS = [each.name for each in fields(Result) if each.type == "list[Step]"]
_FINDING_LISTS = ("findings", "presumed_findings")


def key_of(start: tuple[object, ...]) -> str:
    return "\0".join(map(str, ("", *start)))


def is_result(key: str) -> bool:
    return key.startswith("\0")


def encode(result: Result) -> dict[str, Any]:
    """Most of a result's lists are empty, and are left out."""
    parts = {name: part for name, part in vars(result).items() if part != []}
    return parts | {name: list(map(asdict, parts[name])) for name in (*_STEP_LISTS, *_FINDING_LISTS) if name in parts}


def decode(stored: dict[str, Any]) -> Result:
    steps = {name: [Step(**step) for step in stored[name]] for name in _STEP_LISTS if name in stored}
    findings = {name: list(map(Finding.from_dict, stored[name])) for name in _FINDING_LISTS if name in stored}
    parts: dict[str, Any] = stored | steps | findings
    del parts["own"]
    return Result(**parts)


def moved(key: str, stored: dict[str, Any], edit: MethodEdit) -> tuple[str, dict[str, Any]] | None:
    """Return a result with its lines where an edit has put them. One with findings is left to run again."""
    if any(name in stored for name in _FINDING_LISTS):
        return None
    start = dict(zip(Start._fields, key.split("\0")[1:], strict=True))
    start["line"] = str(edit.moved(start["path"], int(start["line"])))
    key = key_of(tuple(start.values()))
    steps = {
        name: [step | {"line": edit.moved(step["path"], step["line"])} for step in stored[name]]
        for name in _STEP_LISTS
        if name in stored
    }
    places = (place.rpartition(":") for place in stored.get("entered", ()))
    entered = sorted(f"{path}:{edit.moved(path, int(line))}" for path, _, line in places)
    read = frozenset((path, edit.moved(path, line)) for path, line in stored["members_read"])
    return key, stored | steps | {"entered": entered, "members_read": read}


def packed(entries: dict[str, Any]) -> tuple[list[tuple[str, str]], dict[str, Any]]:
    """Most results depend on the same files, so the file lists each once, and the results hold its number."""
    numbers: dict[tuple[str, str], int] = {}
    results = {
        key: stored
        | {"dependencies": [numbers.setdefault(each, len(numbers)) for each in stored["dependencies"].items()]}
        for key, stored in entries.items()
        if is_result(key)
    }
    return list(numbers), entries | results


def unpacked(dependencies: list[tuple[str, str]], entries: dict[str, Any]) -> dict[str, Any]:
    for key, stored in entries.items():
        if is_result(key):
            stored["dependencies"] = dict(map(dependencies.__getitem__, stored["dependencies"]))
    return entries
