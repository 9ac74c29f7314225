"""Operators that wrap a Python number in a flagged tensor on their operand's device.

Torch asserts that such a tensor is on the CPU when it calls a Python kernel, so `2 ** x` on a GPU would fail inside,
at the hook on `pow.out`. Off the CPU, these calls go to the overload that takes a tensor instead.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .dynamo import eager
from .numbers import WIDEST_DTYPES
from .storage import no_torch_function, unobserved

#: An operator, its overload for a number, and the one for a tensor. Each also has a form with `_out` at the end.
_OVERLOADS = (
    ("pow", "Scalar", "Tensor_Tensor"),
    ("isin", "Scalar_Tensor", "Tensor_Tensor"),
    ("searchsorted", "Scalar", "Tensor"),
    ("bucketize", "Scalar", "Tensor"),
)
TENSOR_OVERLOADS = {
    f"aten::{name}.{number}{out}": (f"aten::{name}", f"{tensor}{out}")
    for name, number, tensor in _OVERLOADS
    for out in ("", "_out")
}
#: Meta kernels compute nothing, so they wrap nothing.
SAFE_DEVICES = frozenset({"cpu", "meta"})


def diverting(usual: Callable[..., Any], for_tensors: Callable[..., Any]) -> Callable[..., Any]:
    """Return a kernel that calls `usual`, or off the CPU `for_tensors`. The number is one of the first two."""

    @eager
    def kernel(keys: Any, first: Any, second: Any, /, *args: Any, **kwargs: Any) -> Any:
        tensor, number = (first, second) if isinstance(first, Tensor) else (second, first)
        with no_torch_function():
            safe = tensor.device.type in SAFE_DEVICES
        if safe or type(number) not in WIDEST_DTYPES:
            return usual(keys, first, second, *args, **kwargs)
        with unobserved():
            wide = torch.scalar_tensor(number, dtype=WIDEST_DTYPES[type(number)], device="cpu")
            narrow = wide.to(torch.result_type(tensor, number))
            # Filled, since a copy to the device would wait for it.
            operand = torch.full((), narrow.item(), dtype=narrow.dtype, device=tensor.device)
        pair = (tensor, operand) if tensor is first else (operand, tensor)
        return for_tensors(keys, *pair, *args, **kwargs)

    return kernel
