"""A module's or a class's statements run only when a name that they bind is first read."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator, Sequence
from functools import partial

from tlint.machine.machine import Machine
from tlint.program.modules import MOST_STAR_IMPORTS, Source
from tlint.sources.text import is_notebook
from tlint.syntax import ir
from tlint.syntax.remembering import remembered
from tlint.values.kinds import REST, Builtin, Class, Deferred, Dict, Instance, Module, Seq, Unknown, Value
from tlint.values.scopes import Frame, Namespace
from tlint.values.signals import Raised


def _by_name(entries: Sequence[ir.Entry]) -> dict[str, list[ir.Entry]]:
    binders: dict[str, list[ir.Entry]] = {}
    for entry in entries:
        for name in entry.binds:
            binders.setdefault(name, []).append(entry)
    return binders


@remembered
def _binders_of(source: Source) -> dict[str, list[ir.Entry]]:
    return _by_name(source.entries)


def _member_imported(entry: ir.Entry) -> str | None:
    """Return `member` for `from .member import *`."""
    first = entry.statements[0] if entry.kind == "import" else None
    return first.module if isinstance(first, ir.Import) and first.level == 1 else None


class LazyNamespace(Namespace):
    def __init__(self, vm: Machine, source: Source, parent: Frame | None, entries: Sequence[ir.Entry]) -> None:
        super().__init__(source, entries, vm.new_store(), parent)
        self._vm = vm
        self._binders = dict(_binders_of(source) if entries is source.entries else _by_name(entries))
        self._started: set[ir.Entry] = set()
        self._running: ir.Entry | None = None
        self._searching: set[str] = set()
        self._sought: set[tuple[Dict, str]] = set()

    def may_hold(self, name: str) -> bool:
        return name in self._binders or "*" in self._binders or name in self.frame.variables

    def lookup(self, name: str) -> Value | None:
        variables = self.frame.variables
        if not self.runs_in_order and name in self._binders:
            self._force(name)
        value = variables.get(name)
        if isinstance(value, Deferred):
            variables[name] = Unknown(f"`{name}`, which is imported in a circle")
            value = variables[name] = value.resolve()
        if value is None and ("*" in self._binders or self.star_imports):
            value = self._from_star_imports(name)
        if value is None and name in self._binders and self._is_in_later_cell(name):
            self._force(name)
            return self.lookup(name)
        return value

    def _is_in_later_cell(self, name: str) -> bool:
        """People run cells in any order, so a notebook's one definition of a name serves the cells above it too."""
        binders = self._binders.get(name, ())
        is_definition = len(binders) == 1 and binders[0].kind != "other" and not hasattr(builtins, name)
        return is_definition and not self.frame.parent and is_notebook(self.source.path)

    def run(self, entry: ir.Entry) -> None:
        if entry in self._started:
            return
        self._started.add(entry)
        vm, outer, self._running = self._vm, self._running, entry
        if self.frame.parent:
            vm.finder.members_read.add((self.source.path, entry.lines.start))
        try:
            with vm.isolated(self.frame), vm.guarded(self.source.path, entry.lines.start):
                vm.run(entry.statements)
        except Raised:
            pass  # We go on, since we may have misjudged it.
        finally:
            self._running = outer

    def _force(self, name: str) -> None:
        entries = self._binders.pop(name)
        if self._running and self._vm.frame is self.frame:  # A statement sees only the bindings above it.
            above = [entry for entry in entries if entry.lines.start <= self._running.lines.start]
            if 0 < len(above) < len(entries):
                entries, self._binders[name] = above, [entry for entry in entries if entry not in above]
        for entry in self._history(name, entries) if len(entries) > 1 else entries:
            self.run(entry)
        value = self.frame.variables.get(name)
        if isinstance(value, Dict | Seq | Instance | Class | Builtin) and not self.frame.cls:
            self._run_changes_to(name, value)

    def _history(self, name: str, binders: list[ir.Entry]) -> list[ir.Entry]:
        """Return the statements that bind a name, and those between them that keep one of its earlier values."""
        last, lines = binders[-1], range(binders[0].lines.stop, binders[-1].lines.start)
        word = re.compile(rf"\b{re.escape(name)}\b")
        between = (each for each in self.entries if each.kind == "other" and each.binds and each.lines.start in lines)
        readers = [each for each in between if each not in binders and word.search(self.source.text_of(each))]
        if last.kind == "def" and name not in last.acts_on and not readers:
            return [last]  # Overloads and redefinitions leave only this one.
        return sorted(binders + readers, key=self.entries.index) if readers else binders

    def _run_changes_to(self, name: str, value: Value) -> None:
        """Run `table[key] = value` and `model.eval()`, and the decorators that fill a registry."""
        tables = value.attributes.values() if isinstance(value, Instance) else [value]
        empty = [each for each in tables if isinstance(each, Dict) and not each.state]
        changers = {name}
        if isinstance(value, Dict | Seq):
            changers.update(entry.binds[0] for entry in self._functions_changing(name))
        for entry in [each for each in self.entries if each.acts_on and not changers.isdisjoint(each.acts_on)]:
            if "__main__" not in self.source.lines[entry.lines.start - 1]:
                self.run(entry)
        for table in empty if len(changers) > 1 or isinstance(value, Instance) else ():
            table.state[REST] = Unknown(f"an entry of `{name}`")  # Other modules may fill it.
            table.on_miss = partial(self._fill, table, changers)

    def _functions_changing(self, name: str) -> Iterator[ir.Entry]:
        change = rf"{name}(?<!\w{name})(?:\[.*\] *=[^=]|\.(?:append|add|update|setdefault|extend)\()"
        if (f"{name}[" in self.source.text or f"{name}." in self.source.text) and re.search(change, self.source.text):
            functions = (entry for entry in self.entries if entry.kind == "def")
            yield from (entry for entry in functions if re.search(change, self.source.text_of(entry)))

    def _fill(self, table: Dict, fillers: set[str], key: str) -> None:
        if (table, key) not in self._sought:
            self._sought.add((table, key))
            self._vm.register(self, fillers, key, lambda: key in table.state)

    def _star_entries(self, name: str) -> list[ir.Entry]:
        """Return the star imports that may bind a name. In a huge package, a text search rules out most."""
        entries = self._binders.get("*", [])
        if len(entries) <= MOST_STAR_IMPORTS:
            return entries
        lacking = self._vm.finder.members_lacking(self.source, name)
        return [entry for entry in entries if _member_imported(entry) not in lacking]

    def _from_star_imports(self, name: str) -> Value | None:
        if name in self._searching or name.startswith("__"):
            return None
        self._searching.add(name)
        try:
            for entry in () if self.runs_in_order else self._star_entries(name):
                self.run(entry)
            for _, module in self.star_imports[::-1]:
                if isinstance(module, Module) and hasattr(builtins, name):
                    continue  # Few packages shadow a builtin, and the search opens every module of theirs.
                value = self._vm.exported(module, name)
                if value and not isinstance(value, Unknown):  # A module may import the name back from here.
                    self.frame.variables[name] = value
                    return value
            return None
        finally:
            self._searching.discard(name)
