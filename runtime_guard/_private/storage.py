"""The memory behind a tensor: its identity, its lifetime and its bytes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.parameter import is_lazy

from . import TORCH_VERSION

_C: Any = torch._C

#: The key of a plain strided tensor's storage. It raises `RuntimeError` for one that has no storage.
plain_storage_key: Callable[[Tensor], int] = _C._storage_id
#: A context in which no `__torch_function__`, of a mode or of a subclass, sees what the guard asks of a tensor.
no_torch_function: Callable[[], contextlib.AbstractContextManager[None]] = _C.DisableTorchFunction
#: Whether a storage's Python object ends just when its memory does. It ends sooner on 2.0, and later on 2.4 and 2.8.
STORAGES_TAKE_WEAK_REFERENCES = TORCH_VERSION >= (2, 13)

_SPARSE_PARTS = {
    torch.sparse_coo: ("_values", "_indices"),
    torch.sparse_csr: ("values", "crow_indices", "col_indices"),
    torch.sparse_bsr: ("values", "crow_indices", "col_indices"),
    torch.sparse_csc: ("values", "ccol_indices", "row_indices"),
    torch.sparse_bsc: ("values", "ccol_indices", "row_indices"),
}


def unwrap(tensor: Tensor) -> Tensor:
    """Return the tensor inside every wrapper of `torch.func`."""
    while _C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _C._functorch.get_unwrapped(tensor)
    return tensor


def strided_parts(tensor: Tensor) -> list[Tensor]:
    """Return the plain tensors that hold this one's contents, its values first; none if they are out of reach."""
    tensor = unwrap(tensor)
    if is_lazy(tensor):
        return []
    if hasattr(tensor, "__tensor_flatten__"):
        inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        return [part for each in inner if isinstance(each, Tensor) for part in strided_parts(each)]
    with no_torch_function():
        if tensor.layout is torch.strided and not tensor.is_nested:
            return [tensor] if _C._has_storage(tensor) else []
        with unobserved(), torch.no_grad():
            if tensor.is_nested:
                return [tensor.values()]
            return [getattr(tensor, name)() for name in _SPARSE_PARTS.get(tensor.layout, ())]


def storage_key(tensor: Tensor) -> int:
    """Return a number that all aliases of a tensor share, or 0 if it has no storage."""
    parts = strided_parts(tensor)
    return plain_storage_key(parts[0]) if parts else 0


def hold_key(tensor: Tensor) -> StorageWeakRef:
    """Keep a tensor's storage key from being used again, without keeping its memory alive."""
    return StorageWeakRef(storage_of(strided_parts(tensor)[0]))  # type: ignore[no-untyped-call]


def storage_of(part: Tensor) -> UntypedStorage:
    with no_torch_function():
        return part.untyped_storage()


def held_storage(hold: StorageWeakRef) -> UntypedStorage | None:
    """Return the storage of a held key, unless it has been freed."""
    storage: UntypedStorage | None = UntypedStorage._new_with_weak_ptr(hold.cdata)
    return storage


def address_of(storage: UntypedStorage) -> int:
    """Return where a storage's memory starts, or 0 if it has none, as with meta, fake and wrapper tensors."""
    try:
        return 0 if storage.device.type == "meta" else storage.data_ptr()
    except RuntimeError:
        return 0


def may_be_shared(storage: UntypedStorage) -> bool:
    """Tell whether this memory was lent to or borrowed from NumPy or the like: torch then forbids resizing it."""
    return not (hasattr(storage, "resizable") and storage.resizable())


def version_of(tensor: Tensor) -> int:
    """Return autograd's count of a tensor's in-place writes. An inference tensor has none."""
    with no_torch_function():
        return 0 if tensor.is_inference() else tensor._version


def byte_view(storage: UntypedStorage, offset: int, sizes: Sequence[int], strides: Sequence[int]) -> Tensor:
    """Return a tensor of bytes on part of a storage. Call it `unobserved`."""
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage, offset, sizes, strides)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hide the guard's own operators from transforms, modes and the JIT tracer."""
    tracing = _C._get_tracing_state()
    if tracing is not None:
        _C._set_tracing_state(None)
    # These take effect when made and end when freed, which is their only interface on torch 2.0.
    guards = [_C._DisableTorchDispatch(), _C._DisableFuncTorch()]
    try:
        with no_torch_function(), contextlib.ExitStack() as entered:
            for guard in guards:
                if hasattr(guard, "__enter__"):
                    entered.enter_context(guard)
            yield
    finally:
        guard = None
        while guards:
            guards.pop()
        if tracing is not None:
            _C._set_tracing_state(tracing)
