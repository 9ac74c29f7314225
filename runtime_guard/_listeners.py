"""Who is told of a write, and what they are told."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ._private.storage import no_torch_function, plain_storage_key, storage_key, strided_parts


@dataclass(slots=True)
class PendingWrite:
    """A write that is about to happen."""

    #: `add_`, `add.out`, `.data =`, ...
    op: str
    tensor: Tensor
    #: The key of its storage, or 0 if it has none.
    key: int
    #: Only this object is reshaped or pointed at other memory, and the bytes stay as they are.
    rebinds: bool
    #: The new value, for `.data =` and `swap_tensors`.
    source: Any
    #: A listener may add calls to make once the write has happened or failed.
    afterwards: list[Callable[[], None]]


@dataclass(frozen=True, eq=False, slots=True)
class Listener:
    #: It refuses the write by raising.
    on_write: Callable[[PendingWrite], None]
    #: The storage keys that it cares about, which its owner may change at any time.
    keys: Container[int]
    #: Told the operation and the tensor when memory is handed to other code. Returns whether that code may write.
    on_export: Callable[[str, Tensor], bool] | None = None


class _UnderWay(threading.local):
    #: The storages that the operators running on this thread have announced.
    keys: frozenset[int] = frozenset()


class Listeners:
    """Changes replace the tuples, so that a write on another thread reads them without a lock."""

    def __init__(self) -> None:
        self.all: tuple[Listener, ...] = ()
        self.watched: tuple[Container[int], ...] = ()
        self._under_way = _UnderWay()

    def set(self, listeners: Iterable[Listener]) -> None:
        self.all = tuple(listeners)
        self.watched = tuple(listener.keys for listener in self.all)

    def watch_any(self, tensors: Iterable[Tensor]) -> bool:
        """Tell quickly whether a write to these may interest a listener."""
        for tensor in tensors:
            try:
                key = plain_storage_key(tensor)
            except RuntimeError:
                return True
            for keys in self.watched:
                if key in keys:
                    return True
        return False

    @contextlib.contextmanager
    def writing(self, op: str, tensors: list[Tensor], *, rebinds: bool, source: Any = None) -> Iterator[None]:
        """Announce the write that the block makes. The operators that it is built from are not announced again."""
        afterwards: list[Callable[[], None]] = []
        outer = self._under_way.keys
        if rebinds:
            targets = [(tensor, storage_key(tensor)) for tensor in tensors]
        else:
            targets = [(part, plain_storage_key(part)) for tensor in tensors for part in strided_parts(tensor)]
        try:
            with no_torch_function():
                for tensor, key in targets:
                    if rebinds or key not in outer:
                        self._announce(PendingWrite(op, tensor, key, rebinds, source, afterwards))
            if not rebinds:
                self._under_way.keys = outer.union(key for _, key in targets)
            yield
        finally:
            self._under_way.keys = outer
            with no_torch_function():
                for call in afterwards:
                    call()

    def exporting(self, op: str, tensor: Tensor, address: int | None = None) -> bool:
        """Announce that other code gets a tensor's memory, unless `address` shows a copy. Return if it may write."""
        writable = True
        with no_torch_function():
            for part in strided_parts(tensor):
                for listener in self.all:
                    watched = listener.on_export and plain_storage_key(part) in listener.keys
                    if listener.on_export and watched and (address is None or address == Tensor.data_ptr(part)):
                        writable &= listener.on_export(op, part)
        return writable

    def _announce(self, write: PendingWrite) -> None:
        for listener in self.all:
            if write.key in listener.keys:
                listener.on_write(write)
