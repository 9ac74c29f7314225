"""A trial of the write hook, since it rests on parts of torch that may change in any release."""

from __future__ import annotations

from collections.abc import Callable, Container

import torch
from torch import Tensor

from .._private.storage import storage_key
from .announcer import Announcer, PendingWrite

_WRITES: dict[str, Callable[[Tensor], object]] = {
    "an in-place method": lambda tensor: tensor.add_(1),
    "a write through a view": lambda tensor: tensor.data[1:].zero_(),
    "an `out=` argument": lambda tensor: torch.neg(tensor, out=tensor),
    "a write to a list": lambda tensor: torch._foreach_add_([tensor], 1),
    "an assignment to `.data`": lambda tensor: setattr(tensor, "data", tensor + 1),
}


class _Refused(Exception):
    pass


class _Refuser:
    matches_addresses = False

    def __init__(self, tensor: Tensor) -> None:
        self.keys: Container[int] = {storage_key(tensor)}

    def shares_memory(self, part: Tensor) -> bool:
        return False

    def on_write(self, write: PendingWrite) -> None:
        if storage_key(write.tensor) in self.keys:
            raise _Refused

    def on_export(self, op: str, part: Tensor) -> bool:
        return True


def self_test(announcer: Announcer) -> None:
    """Raise unless the installed hook stops writes in time, and passes others on unchanged."""
    watched = torch.ones(2, dtype=torch.float32, device="cpu")
    listener, announcer.listener = announcer.listener, _Refuser(watched)
    try:
        for name, write in _WRITES.items():
            try:
                write(watched)
            except _Refused:
                if watched.tolist() == [1, 1]:
                    continue
            raise RuntimeError(f"{name} was not stopped")
        # This rounds differently if 0.3 is passed on as a plain float64 tensor.
        three = torch.full((), 3.0, dtype=torch.float32, device="cpu")
        if torch.mul(three, 0.3, out=three.clone()) != three * 0.3 or three.clone().mul_(0.3) != three * 0.3:
            raise RuntimeError("a write to another tensor gave a different result")
    finally:
        announcer.listener = listener
