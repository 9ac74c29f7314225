"""The rows of the table: the public functions, modules and methods of some files."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tlint.analysis.request import Request, Target
from tlint.analysis.search.exports import Definition, Exports
from tlint.analysis.syntax_check import syntax_error
from tlint.program.files import Files
from tlint.program.modules import Finder, Program, Source
from tlint.syntax import ir
from tlint.vocabulary.findings import Step

_NO_LIBRARY = re.compile(r"_.*|tests?|test_.*|.*_test|conftest|setup|docs?|examples?|benchmarks?|scripts")
_NO_CALL = re.compile(r"\s*@(?:\S*property|\S*\.(?:setter|deleter)|\S*overload|\S*abstractmethod)\b")
#: The row of the class stands for these, or torch calls them.
_NO_ROW = ("forward", "backward", "setup_context", "jvp", "vmap", "symbolic", "to", "type", "train", "extra_repr")


@dataclass(frozen=True)
class Row:
    #: Each as `pkg.module:name`, the shortest first.
    aliases: tuple[str, ...]
    #: Where it is defined, and its dotted name there.
    path: str
    name: str
    line: int
    is_function: bool

    @property
    def target(self) -> str:
        return self.aliases[0]

    def fits(self, pattern: Target) -> bool:
        """A package stands for its modules too."""
        return any(
            fnmatchcase(name, pattern.name) and any(fnmatchcase(module, pattern.module + end) for end in ("", ".*"))
            for module, _, name in (alias.partition(":") for alias in self.aliases)
        )


def rows_of(request: Request, given: Collection[str]) -> tuple[list[Row], list[Step]]:
    """Also return the files that cannot be read. What is given by name counts as public, whatever it is called."""
    files = Files(request.contents)
    program = Program(files, request.project_files, request.roots, request.site_paths, request.editables)
    exports, aliases = Exports(program), dict[Definition, list[str]]()
    for path in request.files:
        if path.endswith(".py") and _is_public(path, given):
            module = Finder(program, path).module_name(path)
            for name, definition in exports.of(path).items():
                aliases.setdefault(definition, []).append(f"{module}:{name}")
    rows = [row for definition, names in aliases.items() for row in _rows(program, exports, definition, names)]
    errors = {path: syntax_error(Source(path, files)) for path in request.files}
    unreadable = [Step(path, *error) for path, error in errors.items() if error]
    return sorted(rows, key=lambda row: row.target.partition(":")), unreadable


def _is_public(path: str, given: Collection[str]) -> bool:
    nearest = max((each for each in given if path.startswith(os.path.join(each, ""))), key=len, default=None)
    if path in given or nearest is None:
        return path in given
    parts = os.path.relpath(path, nearest).removesuffix(".py").split(os.sep)
    return not any(_NO_LIBRARY.fullmatch(part) for part in parts if part != "__init__")


def _rows(program: Program, exports: Exports, definition: Definition, names: list[str]) -> Iterator[Row]:
    path, entry = definition
    names.sort(key=lambda name: (name.count("."), not name.endswith(f":{entry.binds[0]}"), name))
    yield Row(tuple(names), path, entry.binds[0], entry.lines.start, entry.kind == "def")
    own, seen = _methods(entry), set(_NO_ROW)
    for owner in (definition, *exports.ancestors(definition)):
        for name, method in _methods(owner.entry).items():
            text = program.source(owner.path).text_of(method)
            # An inherited method is another function where it calls a private one of this class.
            hooks = [own[each] for each in re.findall(r"self\.(_[^_]\w*)\(", text) if each in own]
            if not (name.startswith("_") or name in seen or _NO_CALL.match(text)) and (owner is definition or hooks):
                line = method.lines.start if owner is definition else entry.lines.start
                dotted = tuple(f"{each}.{name}" for each in names)
                yield Row(dotted, path, f"{entry.binds[0]}.{name}", line, is_function=False)
            seen.add(name)


def _methods(cls: ir.Entry) -> dict[str, ir.Entry]:
    return {each.binds[0]: each for each in cls.members if each.kind == "def"}
