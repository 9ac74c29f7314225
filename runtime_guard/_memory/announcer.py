"""Turns what the hook's mechanisms intercept into announcements."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from .._private.storage import no_torch_function, plain_storage_key, strided_parts


@dataclass(slots=True)
class PendingWrite:
    """A write that is about to happen."""

    #: `add_`, `add.out`, `.data =`, ...
    op: str
    tensor: Tensor
    #: Only this object is reshaped or pointed at other memory, and the bytes stay as they are.
    rebinds: bool
    #: The new value, for `.data =` and `swap_tensors`.
    source: object
    #: The listener may add calls to make once the write has happened or failed.
    afterwards: list[Callable[[], None]]


class Listener(Protocol):
    #: The keys of the storages that it cares about.
    keys: Container[int]
    #: True while it also cares about other storages, which `shares_memory` picks out.
    matches_addresses: bool

    def shares_memory(self, part: Tensor) -> bool: ...

    def on_write(self, write: PendingWrite) -> None:
        """Raise to refuse the write."""

    def on_export(self, op: str, part: Tensor) -> bool:
        """Return whether the code that is handed this memory may write to it."""


class _UnderWay(threading.local):
    #: The storages that the operators running on this thread have announced.
    keys: frozenset[int] = frozenset()


class Announcer:
    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self._under_way = _UnderWay()

    def concerns(self, tensors: Iterable[Tensor]) -> bool:
        """Tell quickly whether the listener may care about a write to these."""
        listener = self.listener
        for tensor in tensors:
            try:
                key = plain_storage_key(tensor)
            except RuntimeError:
                return True
            if key in listener.keys or (listener.matches_addresses and listener.shares_memory(tensor)):
                return True
        return False

    @contextlib.contextmanager
    def writing(self, op: str, tensors: list[Tensor], *, rebinds: bool, source: object = None) -> Iterator[None]:
        """Announce the write that the block makes. The operators that it is built from are not announced again."""
        afterwards: list[Callable[[], None]] = []
        outer = self._under_way.keys
        if not rebinds:
            parts = [part for tensor in tensors for part in strided_parts(tensor)]
            tensors = [part for part in parts if plain_storage_key(part) not in outer]
        try:
            with no_torch_function():
                for tensor in tensors:
                    self.listener.on_write(PendingWrite(op, tensor, rebinds, source, afterwards))
            if not rebinds:
                self._under_way.keys = outer.union(map(plain_storage_key, tensors))
            yield
        finally:
            self._under_way.keys = outer
            with no_torch_function():
                for call in afterwards:
                    call()

    def exporting(self, op: str, tensor: Tensor, address: int | None = None) -> bool:
        """Announce that other code gets a tensor's memory, unless `address` shows a copy. Return if it may write."""
        if not self.concerns([tensor]):
            return True
        with no_torch_function():
            parts = [part for part in strided_parts(tensor) if address is None or address == Tensor.data_ptr(part)]
            return all(self.listener.on_export(op, part) for part in parts)
