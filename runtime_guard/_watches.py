"""The table of watched memory, on which const flags, modification hooks and the cache are built.

It holds no tensor and no storage alive. A watch ends when it is stopped, or when its memory is freed.
"""

from __future__ import annotations

import bisect
import functools
import gc
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor, UntypedStorage

from ._checksum import checksum
from ._errors import GuardError
from ._hook import LOCK, PendingWrite, Subscription, subscribe
from ._private.storage import (
    STORAGES_TAKE_WEAK_REFERENCES,
    held_storage,
    hold_key,
    may_be_shared,
    no_torch_function,
    plain_storage_key,
    storage_of,
    strided_parts,
    unwrap,
)
from ._regions import Region


class Place(NamedTuple):
    """Some bytes of one storage. A sparse tensor has several."""

    key: int
    region: Region


def places_of(tensor: Tensor) -> tuple[Place, ...]:
    return tuple(Place(plain_storage_key(part), Region.of(part)) for part in strided_parts(tensor))


class Watch:
    """Watches the bytes of one tensor through any alias, and rebinding of that very tensor object."""

    __slots__ = ("__weakref__", "_owner", "places")
    #: A watch that may refuse a write is asked before those that only listen.
    refuses = False

    def __init__(self) -> None:
        self._owner: weakref.ref[Tensor] | None = None
        #: Empty while it is not watching.
        self.places: tuple[Place, ...] = ()

    def before_write(self, op: str) -> None:
        raise NotImplementedError

    def before_export(self, op: str) -> bool:
        """Return whether the code that is handed the memory may write to it."""
        self.before_write(op)
        return True

    def after_free(self) -> None:
        self.stop()

    @property
    def owner(self) -> Tensor | None:
        return self._owner and self._owner()  # type: ignore[return-value]

    def start(self, tensor: Tensor) -> None:
        """Watch `tensor`, instead of what was watched so far."""
        parts = strided_parts(tensor)
        if not parts:
            raise GuardError(
                f"cannot watch this {type(tensor).__name__}, because it has no ordinary storage. "
                "Run a lazy module once first, and convert an MKL-DNN tensor with `.to_dense()`."
            )
        with LOCK:
            before, self.places = self.places, places_of(tensor)
            self._owner = weakref.ref(unwrap(tensor))
            for part in parts:
                TABLE.add(self, part)
            for key in {place.key for place in before} - {place.key for place in self.places}:
                TABLE.discard(self, key)

    def stop(self) -> None:
        with LOCK:
            places, self.places, self._owner = self.places, (), None
            for place in places:
                TABLE.discard(self, place.key)

    def checksums(self) -> tuple[int | None, ...]:
        storages = [(TABLE.storage(place.key), place.region) for place in self.places]
        return tuple(None if storage is None else checksum(storage, region) for storage, region in storages)

    def is_shared(self) -> bool:
        """Tell whether code outside torch is known to have this memory."""
        return any(TABLE.is_shared(place.key) for place in self.places)

    def follow(self, write: PendingWrite) -> None:
        """Move with the tensor, if this write gives it another shape or storage."""
        owner = self.owner
        if owner is not None:
            if write.rebinds:
                self._owner = None  # `swap_tensors` refuses a tensor that has weak references.
            # The old storages must outlive the write, or their end would be the watch's too.
            storages = [TABLE.storage(place.key) for place in self.places]
            write.afterwards.append(functools.partial(self._move_to, owner, storages))

    def _move_to(self, tensor: Tensor, old_storages: object) -> None:
        if self.places and strided_parts(tensor):
            self.start(tensor)


class _Entry:
    """One watched storage."""

    __slots__ = ("hold", "on_free", "span", "watches")

    def __init__(self, hold: Any) -> None:
        self.hold = hold
        self.on_free: object = None
        #: An ordered set.
        self.watches: dict[Watch, None] = {}
        #: Its address and key, once other storages may lie on the same memory.
        self.span: tuple[int, int] | None = None


class _Table:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}
        self._subscription: Subscription | None = None
        #: The spans of the entries, sorted. `from_numpy` and `from_dlpack` make aliases that only an address reveals.
        self._spans: list[tuple[int, int]] = []
        self._longest_span = 0
        self._span_subscription: Subscription | None = None

    def add(self, watch: Watch, part: Tensor) -> None:
        key = plain_storage_key(part)
        storage = storage_of(part)
        if key not in self._entries:
            entry = self._entries[key] = _Entry(hold_key(part))
            if STORAGES_TAKE_WEAK_REFERENCES:
                entry.on_free = weakref.ref(storage, functools.partial(self._freed, key))
        self._entries[key].watches[watch] = None
        try:
            if self._subscription is None:
                self._subscription = subscribe(self._on_write, self._entries, self._on_export)
                if not STORAGES_TAKE_WEAK_REFERENCES:
                    gc.callbacks.append(self._sweep)
        except BaseException:
            watch.stop()
            raise
        if may_be_shared(storage):
            self._share(key, storage)

    def discard(self, watch: Watch, key: int) -> None:
        entry = self._entries.get(key)
        if entry is None:
            return
        entry.watches.pop(watch, None)
        if entry.watches:
            return
        del self._entries[key]
        self._unshare(entry)
        if not self._entries and self._subscription is not None:
            self._entries.clear()  # Only this makes a dict give its memory back.
            subscription, self._subscription = self._subscription, None
            subscription.remove()
            if self._sweep in gc.callbacks:
                gc.callbacks.remove(self._sweep)

    def storage(self, key: int) -> UntypedStorage | None:
        entry = self._entries.get(key)
        return None if entry is None else held_storage(entry.hold)

    def is_shared(self, key: int) -> bool:
        entry = self._entries.get(key)
        return entry is not None and entry.span is not None

    def watches_on(self, key: int) -> list[Watch]:
        entry = self._entries.get(key)
        return [] if entry is None else list(entry.watches)

    def overlapping(self, part: Tensor) -> Iterator[tuple[Watch, Region]]:
        """Yield each watch on a strided tensor's bytes, with its region counted from that tensor's storage."""
        region = Region.of(part)
        for key, offset in [(plain_storage_key(part), 0), *self._on_same_memory(part)]:
            yield from self._overlapping(key, offset, region)

    def _overlapping(self, key: int, offset: int, region: Region) -> Iterator[tuple[Watch, Region]]:
        for watch in self.watches_on(key):
            for place in watch.places:
                watched = place.region.shifted(offset) if offset else place.region
                if place.key == key and (watched == region or watched.overlaps(region)):
                    yield watch, watched

    def _on_same_memory(self, part: Tensor) -> Iterator[tuple[int, int]]:
        """Yield the other watched storages that may lie on this tensor's, each with its offset from it."""
        if not self._spans or (own := storage_of(part)).device.type == "meta":
            return
        start = own.data_ptr()
        first = bisect.bisect_right(self._spans, (start - self._longest_span,))
        last = bisect.bisect_left(self._spans, (start + own.nbytes(),))
        for _, key in self._spans[first:last]:
            # The address in the span is out of date if the storage has moved.
            other = self.storage(key) if key != plain_storage_key(part) else None
            if other is not None and other.device == own.device:
                yield key, other.data_ptr() - start

    def _on_write(self, write: PendingWrite) -> None:
        if write.rebinds:
            watches = [watch for watch in self.watches_on(write.key) if watch.owner is write.tensor]
            if watches and _is_same_view(write.tensor, write.source):
                return
        else:
            watches = [watch for watch, _ in self._overlapping(write.key, 0, Region.of(write.tensor))]
        _notify(watches, write)

    def _on_any_write(self, write: PendingWrite) -> None:
        if not write.rebinds:
            for key, offset in self._on_same_memory(write.tensor):
                _notify([watch for watch, _ in self._overlapping(key, offset, Region.of(write.tensor))], write)

    def _on_export(self, op: str, part: Tensor) -> bool:
        with LOCK:
            self._share(plain_storage_key(part), storage_of(part))
        watches = sorted((watch for watch, _ in self.overlapping(part)), key=lambda watch: not watch.refuses)
        return all(watch.before_export(op) for watch in watches)

    def _share(self, key: int, storage: UntypedStorage) -> None:
        entry = self._entries.get(key)
        if entry is None or storage.device.type == "meta" or entry.span == (storage.data_ptr(), key):
            return
        if entry.span is not None:
            self._spans.remove(entry.span)
        entry.span = (storage.data_ptr(), key)
        bisect.insort(self._spans, entry.span)
        self._longest_span = max(self._longest_span, storage.nbytes())
        if self._span_subscription is None:
            self._span_subscription = subscribe(self._on_any_write)

    def _unshare(self, entry: _Entry) -> None:
        if entry.span is not None:
            del self._spans[bisect.bisect_left(self._spans, entry.span)]
        if not self._spans and self._span_subscription is not None:
            subscription, self._span_subscription, self._longest_span = self._span_subscription, None, 0
            subscription.remove()

    def _freed(self, key: int, reference: object = None) -> None:
        for watch in self.watches_on(key):
            watch.after_free()

    def _sweep(self, phase: str, collection: dict[str, int]) -> None:
        """Find freed storages after each full collection, on a torch that does not report them."""
        if phase == "stop" and collection["generation"] == 2:
            for key, entry in self._entries.copy().items():
                if entry.hold.expired():
                    self._freed(key)


def _notify(watches: list[Watch], write: PendingWrite) -> None:
    for watch in sorted(watches, key=lambda watch: not watch.refuses):
        watch.before_write(write.op)
        watch.follow(write)


def _is_same_view(tensor: Tensor, source: object) -> bool:
    """Tell whether rebinding changes nothing, as when `module.to()` finds a parameter where it belongs."""
    return isinstance(source, Tensor) and view_of(source) == view_of(tensor)


def view_of(tensor: Tensor) -> tuple[object, ...]:
    """Return all that decides a tensor's values, apart from the bytes themselves."""
    with no_torch_function():
        layout = [(part.shape, part.stride(), part.is_conj(), part.is_neg()) for part in strided_parts(tensor)]
        return (places_of(tensor), tensor.dtype, tensor.layout, *layout)


TABLE = _Table()
