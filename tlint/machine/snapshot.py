"""All that a run can change, as it was at one moment, so that several starts can go on from there."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Iterable
from enum import Enum
from functools import cache, partial
from itertools import repeat
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

from tlint.program.modules import Program, Source
from tlint.values.heap import Store

#: No run changes these, or else all runs share them.
_SHARED_PACKAGES = ("tlint.syntax", "tlint.vocabulary", "tlint.torch_facts")
_SHARED = (Program, Source, Enum, type, ModuleType, str, bytes, int, float, complex, range, NoneType, type(...))
#: Only what these hold can change.
_HOLDERS = (tuple, frozenset, slice, partial, MethodType, BuiltinFunctionType)


class NotRestorable(Exception):
    """The run holds something whose state cannot be read, such as an iterator."""


class Snapshot:
    """It restores each object in place, since the models' closures hold on to them."""

    def __init__(self, *roots: object) -> None:
        self._dicts: list[tuple[dict[Any, Any], dict[Any, Any]]] = []
        self._sets: list[tuple[set[object], set[object]]] = []
        self._lists: list[tuple[list[object], list[object]]] = []
        self._holders: list[object] = []
        self._names: list[str] = []
        self._values: list[object] = []
        pending, seen = list(roots), set(map(id, roots))
        for each in pending:
            for part in self._record(each):
                kind: type = type(part)
                if _is_private(kind) and id(part) not in seen:
                    seen.add(id(part))
                    pending.append(part)

    def restore(self) -> None:
        for table, entries in self._dicts:
            table.clear()
            dict.update(table, entries)  # A `Counter`'s own would add.
        for group, members in self._sets:
            group.clear()
            group.update(members)
        for sequence, items in self._lists:
            sequence[:] = items
        deque(map(setattr, self._holders, self._names, self._values), maxlen=0)

    def dismantle(self) -> None:
        """Break the circles of references in what no run will use again. They are too old for a quick collection."""
        for table, _ in self._dicts:
            if isinstance(table, Store):
                table.clear()

    def _record(self, holder: object) -> Iterable[object]:
        """Note an object's own state, and return what it refers to."""
        kind: type = type(holder)
        if kind is CellType and not gc.get_referents(holder):  # Only a call that has returned could have filled it.
            return ()
        if names := _changing_fields(kind):
            self._holders += repeat(holder, len(names))
            self._names += names
            self._values += map(getattr, repeat(holder), names)
        if isinstance(holder, dict):
            self._dicts.append((holder, dict(holder)))
        elif isinstance(holder, list):
            self._lists.append((holder, list(holder)))
        elif isinstance(holder, set):
            self._sets.append((holder, set(holder)))
        elif isinstance(holder, FunctionType):
            return (*(holder.__closure__ or ()), holder.__defaults__, holder.__kwdefaults__)
        elif kind.__dictoffset__ and not isinstance(holder, _HOLDERS):
            return [vars(holder), *(getattr(holder, name) for name in names)]
        return gc.get_referents(holder)


@cache
def _is_private(kind: type) -> bool:
    return not (kind is object or issubclass(kind, _SHARED) or kind.__module__.startswith(_SHARED_PACKAGES))


@cache
def _changing_fields(kind: type) -> tuple[str, ...]:
    if kind is CellType:
        return ("cell_contents",)
    if not (kind.__module__.startswith("tlint.") or issubclass(kind, (dict, list, set, FunctionType, *_HOLDERS))):
        raise NotRestorable(kind)
    is_frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    is_ours = kind.__module__.startswith("tlint.") and not is_frozen
    return tuple(name for base in kind.__mro__ for name in vars(base).get("__slots__", ())) if is_ours else ()
