"""Handing Python numbers back to the dispatcher.

In `x.mul_(2.5)`, torch wraps 2.5 in a flagged tensor that ranks lowest in type promotion. A Python kernel receives
the bare number, and cannot pass that on. A tensor without the flag would change dtypes and rounding, so the guard keeps
a few flagged tensors, taken from what autograd saved, and stores each number in one for the length of the call.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._threads import in_fresh_thread
from .dynamo import eager, never_compile

_Carrier = tuple[Tensor, Any]
#: Enough for the operators that one call nests. More are made when threads need them.
_BATCH = 4


class _Pool:
    """The idle flagged tensors of one dtype, each with a buffer on its memory."""

    def __init__(self, example: complex, layout: str) -> None:
        self.idle: list[_Carrier] = []
        self.store = struct.Struct(layout).pack_into
        self._example = example

    @eager
    def refill(self) -> _Carrier:
        """Make more carriers, and return one of them."""
        first, *rest = in_fresh_thread(lambda: [self._make() for _ in range(_BATCH)])
        self.idle.extend(rest)
        return first

    def _make(self) -> _Carrier:
        product: Any = torch.ones((), requires_grad=True, dtype=torch.float32, device="cpu") * self._example
        tensor = product.grad_fn._saved_other
        return tensor, (ctypes.c_char * tensor.element_size()).from_address(tensor.data_ptr())


_FLOATS, _INTEGERS, _BOOLEANS = _Pool(0.5, "d"), _Pool(2, "q"), _Pool(True, "?")
_COMPLEX, _UNSIGNED = _Pool(1j, "dd"), _Pool(2**63, "Q")
_POOLS: dict[type, _Pool] = {float: _FLOATS, int: _INTEGERS, bool: _BOOLEANS, complex: _COMPLEX}
_SYMBOLIC: dict[type, _Pool] = {torch.SymFloat: _FLOATS, torch.SymInt: _INTEGERS, torch.SymBool: _BOOLEANS}
NUMBER_TYPES = frozenset({*_POOLS, *_SYMBOLIC})
#: The dtype in which torch wraps each kind of number.
WIDEST_DTYPES = {float: torch.float64, int: torch.int64, bool: torch.bool, complex: torch.complex128}


def prepare() -> None:
    """Make the first carriers now, since no thread can start once Python is exiting."""
    for pool in _POOLS.values():
        pool.idle.append(pool.refill())


@never_compile
def call_with_numbers(
    function: Callable[..., Any], keys: Any, args: Sequence[Any], kwargs: dict[str, Any], positions: Sequence[int]
) -> Any:
    """Call `function(keys, *args, **kwargs)`, with each number at one of `positions` as a flagged tensor."""
    for position in positions:
        if position < len(args) and type(args[position]) in NUMBER_TYPES:
            break
    else:
        return function(keys, *args, **kwargs)
    number = args[position]
    kind = type(number)
    symbolic = kind in _SYMBOLIC
    pool = _SYMBOLIC[kind] if symbolic else _UNSIGNED if kind is int and number >= 2**63 else _POOLS[kind]
    try:
        carrier = pool.idle.pop()
    except IndexError:
        carrier = pool.refill()
    tensor, memory = carrier
    if symbolic:
        vars(tensor)["_wrapped_number"] = number  # Where torch itself keeps one.
    elif kind is complex:
        pool.store(memory, 0, number.real, number.imag)
    else:
        pool.store(memory, 0, number)
    args = list(args)
    args[position] = tensor
    try:
        if position == positions[-1]:
            return function(keys, *args, **kwargs)
        return call_with_numbers(function, keys, args, kwargs, positions)
    finally:
        if symbolic:
            vars(tensor).clear()
        pool.idle.append(carrier)
