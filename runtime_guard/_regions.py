"""Which bytes of its storage a tensor covers. Nothing here reads a value, so no device has to wait."""

from __future__ import annotations

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ._private.storage import no_torch_function, unwrap

#: Deciding an overlap is NP-complete. Past this many candidates, two regions count as overlapping.
_MAX_WORK = 10_000
#: NumPy refuses a null address, even for an array that is never read.
_FAKE_BASE = 1 << 12


class Region(NamedTuple):
    """A set of bytes. Tensors that differ only in the order or grouping of their dimensions have equal regions."""

    start: int
    #: The size and the stride in bytes of each dimension, by rising stride. The first has stride 1.
    dimensions: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, tensor: Tensor) -> Region:
        """Return the region of a strided tensor."""
        tensor = unwrap(tensor)
        with no_torch_function():
            width = tensor.element_size()
            start = int(tensor.storage_offset()) * width
            if tensor.is_contiguous():
                return cls(start, ((int(tensor.numel()) * width, 1),))
            steps = sorted(zip(map(int, tensor.stride()), map(int, tensor.shape), strict=True))
        dimensions = [(width, 1)]
        for stride, size in steps:
            if stride and size > 1:
                inner_size, inner_stride = dimensions[-1]
                if stride * width == inner_size * inner_stride:
                    dimensions[-1] = (inner_size * size, inner_stride)
                else:
                    dimensions.append((size, stride * width))
        return cls(start, tuple(dimensions))

    @property
    def end(self) -> int:
        return self.start + 1 + sum((size - 1) * stride for size, stride in self.dimensions)

    @property
    def is_dense(self) -> bool:
        return len(self.dimensions) == 1

    def shifted(self, offset: int) -> Region:
        return Region(self.start + offset, self.dimensions)

    def covers(self, other: Region) -> bool:
        """Tell whether every byte of `other` is certain to lie in this region."""
        return self == other or (self.is_dense and self.start <= other.start and other.end <= self.end)

    def overlaps(self, other: Region) -> bool:
        if max(self.start, other.start) >= min(self.end, other.end):
            return False
        if self.covers(other) or other.covers(self) or (self.is_dense and other.is_dense):
            return True
        try:
            return bool(np.shares_memory(self._dummy_array(), other._dummy_array(), max_work=_MAX_WORK))  # type: ignore[arg-type]
        except RuntimeError:  # NumPy's TooHardError.
            return True

    def _dummy_array(self) -> np.typing.NDArray[np.uint8]:
        shape, strides = zip(*self.dimensions, strict=True)
        layout = {"version": 3, "typestr": "|u1", "shape": shape, "strides": strides}
        return np.asarray(SimpleNamespace(__array_interface__={**layout, "data": (_FAKE_BASE + self.start, True)}))
