"""A trial of the write hook, since it rests on parts of torch that may change in any release."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from ._listeners import Listener, Listeners, PendingWrite
from ._private.storage import storage_key

_WRITES: dict[str, Callable[[Tensor], object]] = {
    "an in-place method": lambda tensor: tensor.add_(1),
    "a write through a view": lambda tensor: tensor.data[1:].zero_(),
    "an `out=` argument": lambda tensor: torch.neg(tensor, out=tensor),
    "a write to a list": lambda tensor: torch._foreach_add_([tensor], 1),
    "an assignment to `.data`": lambda tensor: setattr(tensor, "data", tensor + 1),
}


class _Refused(Exception):
    pass


def _refuse(write: PendingWrite) -> None:
    raise _Refused


def self_test(listeners: Listeners) -> None:
    """Raise unless the installed hook stops writes in time, and passes others on unchanged."""
    watched = torch.ones(2, dtype=torch.float32, device="cpu")
    before = listeners.all
    listeners.set([*before, Listener(_refuse, {storage_key(watched)})])
    try:
        for name, write in _WRITES.items():
            try:
                write(watched)
            except _Refused:
                if watched.tolist() == [1, 1]:
                    continue
            raise RuntimeError(f"{name} was not stopped")
        # This overflows only if the number still ranks below a tensor in type promotion.
        byte = torch.full((), 200, dtype=torch.uint8, device="cpu")
        if byte.mul_(2).item() != 144 or watched.clone().mul_(0.5).tolist() != [0.5, 0.5]:
            raise RuntimeError("a write to another tensor gave a different result")
    finally:
        listeners.set(before)
