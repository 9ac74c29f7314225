"""A module's source, indexed, and the search for it along the import path."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tlint.sources.errors import SourceError
from tlint.sources.limits import check_nesting
from tlint.syntax import ir
from tlint.syntax.outline import outline

from .files import FOLDER, PRESENT, Files

#: Packages that are modelled or opaque, and never read.
UNREAD_PACKAGES = frozenset(
    {"torch", "functorch", "numpy", "scipy", "typing_extensions", "attr", "attrs", "einops", "tqdm", "pytest"}
    | {"matplotlib", "pandas", "sklearn", "PIL", "packaging", "sympy", "jax", "huggingface_hub", "pydantic"}
)


class Source:
    """One file. Every run of the interpreter shares it, so each statement is parsed at most once."""

    def __init__(self, path: str, files: Files) -> None:
        self.path = path
        self.error: SourceError | None = None
        try:
            self.text = files.text(path)
        except SourceError as error:
            self.text, self.error = "", error

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def entries(self) -> list[ir.Entry]:
        try:
            check_nesting(self.text)
            return outline(self.path, self.text)
        except SourceError as error:
            self.error = error
            return []

    def text_of(self, entry: ir.Entry) -> str:
        return "\n".join(self.lines[entry.lines.start - 1 : entry.lines.stop - 1])


@dataclass(frozen=True)
class Location:
    #: `None` for a package without an `__init__.py`.
    path: str | None
    folders: tuple[str, ...] = ()


class Program:
    """The user's code and the installed libraries."""

    def __init__(self, files: Files, own: Sequence[str], roots: Sequence[str], site_paths: Sequence[str]) -> None:
        self.files = files
        self.own = frozenset(own)
        self.roots = tuple(roots)
        self.site_paths = tuple(site_paths)
        self._sources: dict[str, Source] = {}

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source(path, self.files)
        return self._sources[path]

    def error_of(self, path: str) -> SourceError | None:
        return self._sources[path].error if path in self._sources else None


class Finder:
    """Resolves the imports of one run, and records each path that it looks at."""

    def __init__(self, program: Program, start: str) -> None:
        self.program = program
        self.dependencies: dict[str, str] = {}
        self._own_folders = tuple(dict.fromkeys([self.import_root(start), *program.roots]))
        self._script_folder = os.path.dirname(start)

    def source(self, path: str) -> Source:
        self.dependencies[path] = self.program.files.digest(path)
        return self.program.source(path)

    def import_root(self, path: str) -> str:
        """Return the folder that holds the file's outermost package, or the file itself."""
        folder = os.path.dirname(path)
        while self._kind(os.path.join(folder, "__init__.py")) == PRESENT and folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
        return folder

    def module_name(self, path: str) -> str:
        relative = os.path.splitext(os.path.relpath(path, self.import_root(path)))[0]
        return relative.replace(os.sep, ".").removesuffix(".__init__")

    def top_level(self, name: str) -> Location | None:
        if name in UNREAD_PACKAGES or name in sys.builtin_module_names:
            return None
        if name in sys.stdlib_module_names:
            found = self.inside(self._own_folders, name)
            return found if found and found.path else None
        # A script that lies in a package sees its neighbours too, if it is run as a script.
        return self.inside([*self._own_folders, *self.program.site_paths, self._script_folder], name)

    def inside(self, folders: Sequence[str], name: str) -> Location | None:
        portions = []
        for folder in folders:
            stem = os.path.join(folder, name)
            is_folder = self._kind(stem) == FOLDER
            if is_folder and (package := self.package(stem)).path:
                return package
            if self._kind(f"{stem}.py") == PRESENT:
                return Location(f"{stem}.py")
            if is_folder:
                portions.append(stem)
        return Location(None, tuple(portions)) if portions else None

    def package(self, folder: str) -> Location:
        initializer = os.path.join(folder, "__init__.py")
        return Location(initializer if self._kind(initializer) == PRESENT else None, (folder,))

    def _kind(self, path: str) -> str:
        kind = self.program.files.kind(path)
        self.dependencies.setdefault(path, kind)
        return kind
