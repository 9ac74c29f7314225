"""Keeps results between runs, as JSON. Whatever goes wrong with it costs time and nothing else."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
import re
import sys
from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import asdict, fields
from typing import Any, TypeVar

import tlint
from tlint.program.edits import MethodEdit
from tlint.program.files import Files
from tlint.program.modules import EVERY_MEMBER
from tlint.vocabulary.findings import Finding, Step

from .request import Request
from .results import Result
from .starts import Start

T = TypeVar("T")
_STEP_LISTS = [each.name for each in fields(Result) if each.type == "list[Step]"]
_FINDING_LISTS = ("findings", "presumed_findings")
_MOST_FILES = 8
#: Nothing else in the folder is ever replaced or deleted.
_OWN_NAME = re.compile(r"tlint-[0-9a-f]{24}\.json(\.[0-9a-f]{12}\.tmp)?")


class Cache:
    """What a check of the whole project does not ask for is dropped when it is saved, so the file does not grow."""

    def __init__(self, request: Request, files: Files) -> None:
        self._files, self._own = files, frozenset(request.project_files)
        self._path = request.cache_folder and os.path.join(request.cache_folder, f"{_fingerprint(request)}.json")
        self._progress = request.progress
        self._memory = memory = request.memory
        if memory and memory.cache_path == self._path:
            self._old = dict(memory.answers)
        else:
            self._old = _read(self._path) if self._path else {}
        self._new: dict[str, Any] = {}
        if memory and self._path:  # So the work of a run that is cancelled is kept too.
            memory.answers, memory.cache_path = ChainMap(self._new, self._old), self._path
        self._is_changed = False

    def about(self, path: str, question: str, answer: Callable[[], T]) -> T:
        """Return something that depends on one file's content alone, and that JSON can hold."""
        key = _question_key(question, path, self._files.digest(path) if self._path else "")
        if key not in self._new:
            self._is_changed = self._is_changed or key not in self._old
            if self._progress and key not in self._old:
                self._progress(0, 0)
            self._new[key] = self._old[key] if key in self._old else answer()
        found: T = self._new[key]
        return found

    def note_change(self) -> None:
        """Learn that an answer was added to."""
        self._is_changed = True

    def given(self, question: str, facts: object, answer: Callable[[], T]) -> T:
        """Return something that follows from these facts alone. Only the latest answer is kept."""
        if not self._path:
            return answer()
        key, digest = _question_key(question, "", ""), hashlib.sha256(json.dumps(facts).encode()).hexdigest()
        stored = self._old.get(key)
        if not stored or stored[0] != digest:
            stored, self._is_changed = [digest, answer()], True
        self._new[key] = stored
        found: T = stored[1]
        return found

    def knows(self, path: str, question: str) -> bool:
        return bool(self._path) and _question_key(question, path, self._files.digest(path)) in self._old

    def keep_unasked(self) -> None:
        """Hold on to what a check of other files needs, unless it is about a file that has changed or gone."""
        for key, stored in self._old.items():
            if key in self._new:
                continue
            path, digest = key.split("\0")[1:3]
            digest = stored["dependencies"].get(path) if key.startswith("\0") else digest
            if path in self._own and digest == self._files.digest(path):
                self._new[key] = stored

    def carry_over(self, edit: MethodEdit, old_digest: str) -> None:
        """Learn that only one method has changed. What has not read it holds for the new content."""
        path, carried = edit.path, {}
        touched, renewed = {(path, edit.first_line), (path, EVERY_MEMBER)}, {path: self._files.digest(path)}
        for key, stored in self._old.items():
            read = stored.get("members_read") if key.startswith("\0") else None
            if read is None or stored["dependencies"].get(path) != old_digest or not touched.isdisjoint(read):
                continue
            if not edit.growth:
                carried[key] = stored | {"dependencies": stored["dependencies"] | renewed}
            elif not any(name in stored for name in _FINDING_LISTS):  # Their fixes are not worth moving.
                _, home, name, line, *rest = key.split("\0")
                moved = _key((home, name, edit.moved(home, int(line)), *rest))
                carried[moved] = _moved(stored, edit) | {"dependencies": stored["dependencies"] | renewed}
        self._old |= carried

    def result(self, start: Start) -> Result | None:
        key = _key(start)
        stored = self._old.get(key)
        if not stored or not self._files.unchanged(stored["dependencies"]):
            return None
        if stored["own"] != self._ownership(stored["dependencies"]):
            return None
        self._new[key] = stored
        return _decode(stored)

    def put(self, start: Start, result: Result) -> None:
        if self._path:
            self._new[_key(start)] = _encode(result) | {"own": self._ownership(result.dependencies)}
            self._is_changed = True

    def _ownership(self, paths: Iterable[str]) -> str:
        """Say which are the user's own. A result does not hold once one of them has become a library's."""
        return bytes(map(self._own.__contains__, paths)).hex()

    def save(self) -> None:
        if self._memory:
            self._memory.answers = self._new
        if self._memory or not self._path or not self._is_changed:
            return
        body = json.dumps(_packed(self._new), default=lambda effect: effect.value, separators=(",", ":")).encode()
        with contextlib.suppress(OSError):
            _make_folder(folder := os.path.dirname(self._path))
            _replace(self._path, _seal(body), body)
            stored = sorted((each for each in os.scandir(folder) if _OWN_NAME.fullmatch(each.name)), key=_age)
            for entry in stored[:-_MOST_FILES]:
                os.remove(entry.path)


def _make_folder(folder: str) -> None:
    """A folder that was there may be the user's, so only a new one is hidden from git."""
    with contextlib.suppress(FileExistsError):
        os.makedirs(folder)
        with open(os.path.join(folder, ".gitignore"), "x") as file:
            file.write("*\n")


def _replace(path: str, *parts: bytes) -> None:
    temporary = f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        with open(temporary, "xb") as file:
            file.writelines(parts)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(temporary)


def _question_key(question: str, path: str, digest: str) -> str:
    return f"{question}\0{path}\0{digest}"


def _key(start: tuple[object, ...]) -> str:
    return "\0".join(map(str, ("", *start)))


def _age(entry: os.DirEntry[str]) -> int:
    return entry.stat().st_mtime_ns


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode() + b"\n"


def _read(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            seal, body = file.readline(), file.read()
        return _unpacked(*json.loads(body)) if seal == _seal(body) else {}
    except (OSError, ValueError, TypeError):
        return {}


def _packed(entries: dict[str, Any]) -> tuple[list[tuple[str, str]], dict[str, Any]]:
    """Most results depend on the same files, so the file lists each once, and the results hold its number."""
    numbers: dict[tuple[str, str], int] = {}
    results = {
        key: stored
        | {"dependencies": [numbers.setdefault(each, len(numbers)) for each in stored["dependencies"].items()]}
        for key, stored in entries.items()
        if key.startswith("\0")
    }
    return list(numbers), entries | results


def _unpacked(dependencies: list[tuple[str, str]], entries: dict[str, Any]) -> dict[str, Any]:
    for key, stored in entries.items():
        if key.startswith("\0"):
            stored["dependencies"] = dict(map(dependencies.__getitem__, stored["dependencies"]))
    return entries


def _fingerprint(request: Request) -> str:
    """Name all that a result depends on besides files: the settings, tlint's own code, and what is installed."""
    package = os.path.dirname(tlint.__file__)
    stamps = []
    for top in (package, os.path.join(os.path.dirname(package), "rules")):  # The second is there in a checkout.
        for folder, _, names in os.walk(top):
            stamps += [
                os.stat(os.path.join(folder, name)).st_mtime_ns for name in names if name.endswith((".py", ".tsv"))
            ]
    for folder in sys.path:
        with contextlib.suppress(OSError):
            found = [folder] if folder.endswith("-packages") else glob.glob(os.path.join(glob.escape(folder), "*-info"))
            stamps += [os.stat(path).st_mtime_ns for path in found]
    imports = (request.roots, request.site_paths, request.editables)
    settings = (request.conditions, imports, request.wrappers, sys.version, tlint.__version__)
    return "tlint-" + hashlib.sha256(repr((settings, sorted(stamps))).encode()).hexdigest()[:24]


def _encode(result: Result) -> dict[str, Any]:
    """Most of a result's lists are empty, and are left out."""
    parts = {name: part for name, part in vars(result).items() if part != []}
    return parts | {name: list(map(asdict, parts[name])) for name in (*_STEP_LISTS, *_FINDING_LISTS) if name in parts}


def _decode(stored: dict[str, Any]) -> Result:
    steps = {name: [Step(**step) for step in stored[name]] for name in _STEP_LISTS if name in stored}
    findings = {name: list(map(Finding.from_dict, stored[name])) for name in _FINDING_LISTS if name in stored}
    parts: dict[str, Any] = stored | steps | findings
    del parts["own"]
    return Result(**parts)


def _moved(stored: dict[str, Any], edit: MethodEdit) -> dict[str, Any]:
    """Return a result without findings, with its lines where an edit has put them."""
    steps = {
        name: [step | {"line": edit.moved(step["path"], step["line"])} for step in stored[name]]
        for name in _STEP_LISTS
        if name in stored
    }
    places = (place.rpartition(":") for place in stored.get("entered", ()))
    entered = sorted(f"{path}:{edit.moved(path, int(line))}" for path, _, line in places)
    read = frozenset((path, edit.moved(path, line)) for path, line in stored["members_read"])
    return stored | steps | {"entered": entered, "members_read": read}
