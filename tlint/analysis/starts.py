"""Where a run of the interpreter begins: at the top of a script, or in a function that nothing is known to call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from tlint.syntax.ir import Entry

#: The kinds of start whose result is differentiated, though the source holds no backward pass.
MODULE, HOOK = "module", "hook"
#: Why an assumed transform was not checked.
NO_TENSOR = "it takes no tensor"


class Start(NamedTuple):
    path: str
    #: The dotted name of a function, class or method. It is empty for the file as a script.
    name: str = ""
    #: Where that definition begins. For an inherited method, where one that the class itself defines does.
    line: int = 1
    #: The transforms that it is assumed to run under, outermost first and separated by spaces.
    assumed: str = ""
    #: `MODULE` for a `forward`, or `HOOK` for a method that a framework may train.
    trained_as: str = ""
    #: It is one cell of an audit, for a transform that nobody has said fits it.
    is_audited: bool = False

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    @property
    def beginning(self) -> tuple[object, ...]:
        """What it has in common with the starts that begin by doing the same."""
        if self.assumed:
            return self.path, self.name, self.line, self.is_audited
        owner = self.name.rpartition(".")[0]
        return (self.path, owner) if owner and not self.trained_as else self


def holders(entries: Sequence[Entry], lines: Iterable[int], *, in_class: bool = False) -> list[tuple[str, int]]:
    """Return the definitions that hold these lines, with an empty name for the module's own code."""
    found = []
    for line in lines:
        entry = next((each for each in entries if line in each.lines), None)
        if entry and (entry.kind in ("def", "class") or (in_class and entry.binds)):
            inner, first = next(iter(holders(entry.members, [line], in_class=True)), ("", 0))
            found.append((f"{entry.binds[0]}.{inner}", first) if inner else (entry.binds[0], entry.lines.start))
        elif entry and entry.kind != "import":
            found.append(("", 1))
    return list(dict.fromkeys(found))


def is_static(entries: Sequence[Entry], start: Start) -> bool:
    """Say whether it is a method that its own class defines to need no object."""
    members = (each for entry in entries if start.line in entry.lines for each in entry.members)
    own = (each for each in members if each.binds == (start.name.rpartition(".")[2],))
    return any(name in ("staticmethod", "classmethod") for each in own for name in each.acts_on)


def names_bound(entries: Sequence[Entry], lines: Iterable[int]) -> list[str]:
    """Return the names that the module's own code binds on these lines."""
    wanted = set(lines)
    return [
        name for each in entries if each.kind == "other" and not wanted.isdisjoint(each.lines) for name in each.binds
    ]


def matching(entries: Sequence[Entry], pattern: str) -> Iterator[tuple[str, int]]:
    """Yield the definitions whose names fit a pattern of `--assume`. A wildcard passes over private ones."""
    outer, _, inner = pattern.partition(".")
    for entry in entries:
        name = entry.binds[0] if entry.kind in ("def", "class") else ""
        if name and fnmatchcase(name, outer) and (not name.startswith("_") or outer.startswith("_")):
            members = ((f"{name}.{member}", line) for member, line in matching(entry.members, inner))
            yield from members if inner else [(name, entry.lines.start)]
