"""A checksum of a tensor's bytes, which shows the writes that nothing can intercept."""

from __future__ import annotations

import ctypes
import zlib

from torch import Tensor, UntypedStorage

from .._private.storage import address_of, byte_view, unobserved
from .._regions import Region


def checksum(storage: UntypedStorage, region: Region) -> int | None:
    """Return the CRC of a region, or `None` if it has no memory. A device other than the CPU has to wait for it."""
    address = address_of(storage)
    if not address or not region.start < region.end <= storage.nbytes():
        return None
    if storage.device.type == "cpu" and region.is_dense:
        return _crc(address + region.start, region.end - region.start)
    sizes, strides = zip(*reversed(region.dimensions), strict=True)
    with unobserved():
        copy = byte_view(storage, region.start, sizes, strides).cpu().contiguous()
        return _crc(Tensor.data_ptr(copy), copy.numel())


def _crc(address: int, size: int) -> int:
    return zlib.crc32(_memory_view(address, size, _READ_ONLY))


# A ctypes array would do, but each new length makes a new type.
_memory_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_READ_ONLY = 0x100  # PyBUF_READ
