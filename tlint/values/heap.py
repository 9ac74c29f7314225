"""All mutable state changes through a journal, so that both arms of a branch start from the same state."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from tlint.vocabulary.transforms import Stack


class Value:
    __slots__ = ()


class Store(dict[Hashable, Value]):
    """The variables of a frame, the attributes of an object, or the items of a container."""

    __slots__ = ("born", "stack")

    born: int
    #: The transforms that were running when it was made.
    stack: Stack


#: What an arm left in each slot that it changed, with the slot's holder. A slot is a store's key, where `None` stands
#: for a deletion, or a fact: a field of a tensor, a node, a leaf or the machine.
Changes = dict[tuple[int, Any], tuple[Any, Any]]


class Heap:
    def __init__(self) -> None:
        self._journal: list[tuple[Any, Hashable, Any]] = []
        self._clock = 0
        self.writes = 0
        #: When the innermost undecided branch began. A store that is younger belongs to that arm alone.
        self.epoch = 0

    def new_store(self, stack: Stack) -> Store:
        store = Store()
        store.born, store.stack = self.epoch, stack
        return store

    def write(self, store: Store, key: Hashable, value: Value | None) -> None:
        self.writes += 1
        if store.born < self.epoch:
            self._journal.append((store, key, store.get(key)))
        if value is None:
            store.pop(key, None)
        else:
            store[key] = value

    def set(self, holder: object, **facts: object) -> None:
        """Change facts about something that may be older than the branch. Each needs a join in `join.FACTS`."""
        state = getattr(holder, "state", None)
        is_older = (state.born if isinstance(state, Store) else 0) < self.epoch
        for name, fact in facts.items():
            if is_older and (old := getattr(holder, name)) is not fact:
                self._journal.append((holder, name, old))
            setattr(holder, name, fact)

    def apply(self, changes: Changes) -> None:
        for (_, key), (holder, value) in changes.items():
            if isinstance(holder, Store):
                self.write(holder, key, value)
            else:
                self.set(holder, **{key: value})

    def begin(self) -> tuple[int, int]:
        mark = len(self._journal), self.epoch
        self._clock += 1
        self.epoch = self._clock
        return mark

    def roll_back(self, mark: tuple[int, int]) -> Changes:
        length, self.epoch = mark
        if not (undone := self._journal[length:]):
            return {}
        del self._journal[length:]
        changes: Changes = {(id(holder), key): (holder, read(holder, key)) for holder, key, _ in undone}
        for holder, key, old in reversed(undone):
            _put(holder, key, old)
        return changes


def read(holder: Any, key: Any) -> Any:
    return holder.get(key) if isinstance(holder, Store) else getattr(holder, key)


def _put(holder: Any, key: Any, value: Any) -> None:
    if not isinstance(holder, Store):
        setattr(holder, key, value)
    elif value is None:
        holder.pop(key, None)
    else:
        holder[key] = value


class UnsureSlots:
    """The keys and attributes that only some of the arms to here have set."""

    def __init__(self) -> None:
        #: With each slot goes its value, so that the mark ends when the slot is written again.
        self._marks: dict[tuple[int, Hashable, Value | None], Store] = {}

    def mark(self, store: Store, key: Hashable) -> None:
        self._marks[id(store), key, store[key]] = store

    def holds(self, store: Store, key: Hashable) -> bool:
        return (id(store), key, store.get(key)) in self._marks

    def was(self, store: Store, key: Hashable, values: Sequence[Value]) -> bool:
        return any((id(store), key, value) in self._marks for value in values)
