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
from typing import Any, TypeVar

import tlint
from tlint.program.edits import MethodEdit
from tlint.program.files import Files
from tlint.program.modules import EVERY_MEMBER

from .request import Request
from .results import Result
from .starts import Start
from .stored import decode, encode, is_result, key_of, moved, packed, unpacked

T = TypeVar("T")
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
            digest = stored["dependencies"].get(path) if is_result(key) else digest
            if path in self._own and digest == self._files.digest(path):
                self._new[key] = stored

    def carry_over(self, edit: MethodEdit, old_digest: str) -> None:
        """Learn that only one method has changed. What has not read it holds for the new content."""
        path, carried = edit.path, {}
        touched, renewed = {(path, edit.first_line), (path, EVERY_MEMBER)}, {path: self._files.digest(path)}
        for key, stored in self._old.items():
            read = stored.get("members_read") if is_result(key) else None
            if read is None or stored["dependencies"].get(path) != old_digest or not touched.isdisjoint(read):
                continue
            if found := moved(key, stored, edit) if edit.growth else (key, stored):
                carried[found[0]] = found[1] | {"dependencies": stored["dependencies"] | renewed}
        self._old |= carried

    def result(self, start: Start) -> Result | None:
        key = key_of(start)
        stored = self._old.get(key)
        if not stored or not self._files.unchanged(stored["dependencies"]):
            return None
        if stored["own"] != self._ownership(stored["dependencies"]):
            return None
        self._new[key] = stored
        return decode(stored)

    def put(self, start: Start, result: Result) -> None:
        if self._path:
            self._new[key_of(start)] = encode(result) | {"own": self._ownership(result.dependencies)}
            self._is_changed = True

    def _ownership(self, paths: Iterable[str]) -> str:
        """Say which are the user's own. A result does not hold once one of them has become a library's."""
        return bytes(map(self._own.__contains__, paths)).hex()

    def save(self) -> None:
        if self._memory:
            self._memory.answers = self._new
        if self._memory or not self._path or not self._is_changed:
            return
        body = json.dumps(packed(self._new), default=lambda effect: effect.value, separators=(",", ":")).encode()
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


def _age(entry: os.DirEntry[str]) -> int:
    return entry.stat().st_mtime_ns


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode() + b"\n"


def _read(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            seal, body = file.readline(), file.read()
        return unpacked(*json.loads(body)) if seal == _seal(body) else {}
    except (OSError, ValueError, TypeError):
        return {}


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
