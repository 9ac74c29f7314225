"""Finding storages by address: `from_numpy` and `from_dlpack` make aliases that nothing else reveals."""

from __future__ import annotations

import bisect


class AddressIndex:
    """The address ranges of some storages, by key."""

    def __init__(self) -> None:
        self._starts: dict[int, int] = {}
        #: Pairs of address and key.
        self._sorted: list[tuple[int, int]] = []
        self._longest = 0

    def __bool__(self) -> bool:
        return bool(self._starts)

    def __contains__(self, key: int) -> bool:
        return key in self._starts

    def add(self, key: int, start: int, size: int) -> None:
        self.discard(key)
        self._starts[key] = start
        self._longest = max(self._longest, size)
        bisect.insort(self._sorted, (start, key))

    def discard(self, key: int) -> None:
        if key in self._starts:
            pair = (self._starts.pop(key), key)
            del self._sorted[bisect.bisect_left(self._sorted, pair)]
            if not self._starts:
                self._starts, self._longest = {}, 0

    def near(self, start: int, size: int) -> list[int]:
        """Return the keys of all ranges that overlap this one, and perhaps of some that end before it."""
        first = bisect.bisect_left(self._sorted, (start - self._longest + 1,))
        last = bisect.bisect_left(self._sorted, (start + size,))
        return [key for _, key in self._sorted[first:last]]
