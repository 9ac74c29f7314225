"""A module's source, indexed, and the search for it along the import path."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tlint.sources.errors import SourceError
from tlint.sources.limits import check_nesting
from tlint.sources.text import skipped_cells
from tlint.sources.walk import is_within
from tlint.syntax import ir
from tlint.syntax.names import with_identifiers
from tlint.syntax.outline import Lowered, outline

from .files import FOLDER, PRESENT, Files
from .package_texts import PackageTexts
from .search_path import added_folders
from .stubs import stub_folders

#: Packages that are modelled or opaque, and never read.
UNREAD_PACKAGES = frozenset(
    {"torch", "functorch", "numpy", "scipy", "typing_extensions", "attr", "attrs", "tlint", "tqdm", "pytest"}
    | {"matplotlib", "pandas", "sklearn", "PIL", "packaging", "sympy", "jax", "huggingface_hub", "pydantic"}
    | {"yaml", "toml", "tomli", "omegaconf"}
)
EVERY_MEMBER = 0
#: A search for a name does not open the modules of more star imports than this. `transformers.models` has 400.
MOST_STAR_IMPORTS = 100
#: In characters, of the files that were used last.
_MOST_TEXT_KEPT = 12_000_000
# Every run spells out the same few paths again.
_join: Callable[[str, str], str] = lru_cache(maxsize=8192)(os.path.join)
_dirname: Callable[[str], str] = lru_cache(maxsize=8192)(os.path.dirname)
_relpath: Callable[[str, str], str] = lru_cache(maxsize=8192)(os.path.relpath)


class Source:
    """One file. Every run of the interpreter shares it, so a statement is seldom parsed twice."""

    def __init__(self, path: str, files: Files) -> None:
        self.path = path
        self.error: SourceError | None = None
        #: A notebook's cells that do not parse, and that the text lacks.
        self.skipped: SourceError | None = None
        self.lowered: Lowered = {}
        try:
            self.text = files.text(path)
            self.skipped = skipped_cells(path, files.content(path))
        except SourceError as error:
            self.text, self.error = "", error

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def searchable(self) -> str:
        return with_identifiers(self.text)

    @cached_property
    def entries(self) -> list[ir.Entry]:
        try:
            check_nesting(self.text)
            return outline(self.path, self.text, self.lowered)
        except SourceError as error:
            self.error = error
            return []

    @cached_property
    def added_folders(self) -> list[tuple[str, bool]]:
        may_add = ("sys.path" in self.text or "addsitedir(" in self.text) and self.entries
        return added_folders(self.path, self.text) if may_add else []

    @cached_property
    def extends_package(self) -> bool:
        return "extend_path(" in self.text or "declare_namespace(" in self.text

    def text_of(self, entry: ir.Entry) -> str:
        return "\n".join(self.lines[entry.lines.start - 1 : entry.lines.stop - 1])


#: By path, each with the digest of the content that it was made from.
Parses = dict[str, tuple[str, Source]]


@dataclass(frozen=True)
class Location:
    #: `None` for a package without an `__init__.py`.
    path: str | None
    folders: tuple[str, ...] = ()


class Program:
    """The user's code and the installed libraries."""

    def __init__(
        self,
        files: Files,
        own: Sequence[str],
        roots: Sequence[str],
        site_paths: Sequence[str],
        editables: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.files = files
        self.own = frozenset(own)
        self.roots = tuple(roots)
        self.site_paths = tuple(site_paths)
        self.editables = dict(reversed(editables))
        self._sources: dict[str, Source] = {}
        self._size = 0
        self._packages: dict[str, PackageTexts] = {}

    def package_texts(self, folder: str) -> PackageTexts:
        if folder not in self._packages:
            self._packages[folder] = PackageTexts(self.files, folder, self.own)
        return self._packages[folder]

    def source(self, path: str) -> Source:
        source = self._sources.pop(path, None)
        if not source:
            return self._add(Source(path, self.files))
        self._sources[path] = source  # It is now the last.
        return source

    def _add(self, source: Source) -> Source:
        self._sources[source.path] = source
        self._size += len(source.text)
        return source

    def forget_old_sources(self) -> bool:
        """Bound the memory that syntax trees take. If any goes, so must every run, which knows code by identity."""
        if self._size <= _MOST_TEXT_KEPT:
            return False
        for path, source in list(self._sources.items()):
            if self._size > _MOST_TEXT_KEPT * 0.8 and not source.error:
                self._size -= len(self._sources.pop(path).text)
        return True

    def parses(self) -> Parses:
        self.forget_old_sources()
        return {path: (self.files.digest(path), source) for path, source in self._sources.items()}

    def adopt(self, parses: Parses) -> None:
        for path, (digest, source) in parses.items():
            if digest == self.files.digest(path):
                self._add(source)
            elif source.lowered:
                edited = self.source(path)
                edited.lowered = {text: each for text, each in source.lowered.items() if text in edited.text}

    def error_of(self, path: str) -> SourceError | None:
        return self._sources[path].error if path in self._sources else None


class Finder:
    """Resolves the imports of one run, and records each path that it looks at."""

    def __init__(self, program: Program, start: str) -> None:
        self.program = program
        self.dependencies: dict[str, str] = {}
        self._own_folders = tuple(dict.fromkeys([self.import_root(start), *program.roots]))
        self._script_folder = os.path.dirname(start)
        # A script that lies in a package sees its neighbours too, if it is run as a script.
        self._last_folders = [self._script_folder]
        self._read: set[str] = set()
        #: The file and the first line of each member of a class that has run, or `EVERY_MEMBER`.
        self.members_read: set[tuple[str, int]] = set()
        self._names: dict[str, str] = {}
        self._locations: dict[tuple[str, ...], Location | None] = {}
        self._stubs: dict[str, list[tuple[str, Location]]] = {"": []}

    def source(self, path: str) -> Source:
        source = self.program.source(path)
        if path not in self._read:
            self._read.add(path)
            self.depend_on(path)
            if path in self.program.own and source.added_folders:
                self._add_folders(source)
        return source

    def searched(self, path: str) -> Source:
        """Return a source for a search that may find something inside any of its methods."""
        self.members_read.add((path, EVERY_MEMBER))
        return self.source(path)

    def members_lacking(self, package: Source, name: str) -> frozenset[str]:
        texts = self.program.package_texts(_dirname(package.path))
        self.dependencies |= texts.digests
        return texts.members_lacking(name)

    def follow_on(self, earlier: Finder) -> None:
        """Depend on all that an earlier run from the same start did."""
        self.members_read |= earlier.members_read
        for path, seen in earlier.dependencies.items():
            if self.dependencies.get(path, PRESENT) == PRESENT:
                self.dependencies[path] = seen

    def depend_on(self, path: str) -> None:
        self.dependencies[path] = self.program.files.digest(path)

    def _add_folders(self, source: Source) -> None:
        homes = [self._script_folder, *self.program.roots]  # Any of them may be the working folder.
        added = [
            (os.path.normpath(os.path.join(home, each)), first)
            for each, first in source.added_folders
            for home in homes
        ]
        first, last = ([folder for folder, is_first in added if is_first == wanted] for wanted in (True, False))
        self._own_folders = tuple(dict.fromkeys([*first, *self._own_folders]))
        self._last_folders[-1:-1] = last

    def is_file(self, path: str) -> bool:
        return self._kind(path) == PRESENT

    def content(self, path: str) -> bytes:
        self.dependencies[path] = self.program.files.digest(path)
        return self.program.files.content(path)

    def listing(self, folder: str) -> list[str]:
        return [os.fsdecode(name) for name in self.content(os.path.join(folder, "")).split(b"\0")]

    def import_root(self, path: str) -> str:
        """Return the folder that holds the file's outermost package, or the file itself."""
        folder = _dirname(path)
        while self._kind(_join(folder, "__init__.py")) == PRESENT and folder != _dirname(folder):
            folder = _dirname(folder)
        return folder

    def module_name(self, path: str) -> str:
        if path not in self._names:
            self._names[path] = self._name_of(path)
        return self._names[path]

    def _name_of(self, path: str) -> str:
        stem = os.path.splitext(path)[0]
        if home := next(filter(path.startswith, self._stub_prefixes), None):  # It has its library's name.
            return stem.removeprefix(home).replace(os.sep, ".").removesuffix("__init__").rstrip(".")
        if mapped := [(place, name) for name, place in self.program.editables.items() if is_within(stem, place)]:
            place, name = max(mapped)
            return (name + stem.removeprefix(place).replace(os.sep, ".")).removesuffix(".__init__")
        relative = os.path.splitext(_relpath(path, self.import_root(path)))[0]
        return relative.replace(os.sep, ".").removesuffix(".__init__")

    def top_level(self, name: str) -> Location | None:
        if name in UNREAD_PACKAGES or name in sys.builtin_module_names:
            return None
        if name in sys.stdlib_module_names:
            found = self.inside(self._own_folders, name)
            return found if found and found.path else None
        return self.find(name, [*self._own_folders, *self.program.site_paths, *self._last_folders])

    def installed(self, name: str) -> Location | None:
        is_read = name not in UNREAD_PACKAGES and name not in sys.stdlib_module_names
        return self.find(name, self.program.site_paths) if is_read else None

    def find(self, dotted: str, folders: Sequence[str]) -> Location | None:
        """Look for a module in its parent's folders, and then among the editable installs."""
        found = self.inside(folders, dotted.rpartition(".")[2])
        if found and found.path:
            return found
        editables = self.program.editables
        if place := editables.get(dotted):
            return self.inside([os.path.dirname(place)], os.path.basename(place)) or found
        holds_one = any(name.startswith(f"{dotted}.") for name in editables)
        # Such a namespace has no folder, so its name stands in for one.
        return found or (Location(None, (f"<{dotted}>",)) if holds_one else None)

    def inside(self, folders: Sequence[str], name: str) -> Location | None:
        if (key := (name, *folders)) not in self._locations:
            self._locations[key] = self._locate(folders, name)
        return self._locations[key]

    def _locate(self, folders: Sequence[str], name: str) -> Location | None:
        portions = []
        for folder in folders:
            stem = _join(folder, name)
            is_folder = self._kind(stem) == FOLDER
            if is_folder and (package := self.package(stem)).path:
                return self._extended(package, folders, name) if self.source(package.path).extends_package else package
            if self._kind(f"{stem}.py") == PRESENT:
                return Location(f"{stem}.py")
            if is_folder:
                portions.append(stem)
        return Location(None, tuple(portions)) if portions else None

    def package(self, folder: str) -> Location:
        initializer = _join(folder, "__init__.py")
        return Location(initializer if self._kind(initializer) == PRESENT else None, (folder,))

    def stubs_of(self, dotted: str) -> list[tuple[str, Location]]:
        """Return the stubs of a module and of the packages around it, the nearest first, each with its name."""
        if dotted not in self._stubs:
            parent, _, name = dotted.rpartition(".")
            outer = self.stubs_of(parent)
            homes = [folder for each, stub in outer if each == parent for folder in stub.folders]
            found = (self.inside([folder], name) for folder in (homes if parent else stub_folders()))
            self._stubs[dotted] = [*((dotted, stub) for stub in found if stub), *outer]
        return self._stubs[dotted]

    def is_stub(self, path: str) -> bool:
        return path.startswith(self._stub_prefixes)

    @cached_property
    def _stub_prefixes(self) -> tuple[str, ...]:
        return tuple(folder + os.sep for folder in stub_folders())

    def _extended(self, package: Location, folders: Sequence[str], name: str) -> Location:
        """A namespace in the style of `pkgutil` or `pkg_resources` takes in every folder of its name."""
        portions = (stem for folder in folders if self._kind(stem := _join(folder, name)) == FOLDER)
        return Location(package.path, tuple(dict.fromkeys([*package.folders, *portions])))

    def _kind(self, path: str) -> str:
        kind = self.program.files.kind(path)
        self.dependencies.setdefault(path, kind)
        return kind
