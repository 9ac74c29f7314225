"""Handing Python numbers back to the dispatcher.

In `x.mul_(2.5)`, torch wraps 2.5 in a flagged tensor that ranks lowest in type promotion. A Python kernel receives
the bare number, and cannot pass that on. A tensor without the flag would change dtypes and rounding, so the guard keeps
a few flagged tensors, taken from what autograd saved, and stores each number in one for the length of the call.
"""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._threads import in_fresh_thread
from .dynamo import eager, never_compile

#: Enough for the operators that one call nests. More are made when threads need them.
_BATCH = 4
_this_thread = threading.local()


class _Carrier:
    """A 0-dim tensor, a buffer on its memory, and the list where it waits while idle."""

    __slots__ = ("home", "memory", "tensor")

    def __init__(self, tensor: Tensor, home: list[_Carrier]) -> None:
        self.tensor = tensor
        self.memory = (ctypes.c_char * tensor.element_size()).from_address(Tensor.data_ptr(tensor))
        self.home = home


class _Pool:
    """The flagged tensors of one dtype."""

    def __init__(self, example: complex, layout: str) -> None:
        self.idle: list[_Carrier] = []
        self.store = struct.Struct(layout).pack_into
        self._example = example

    @eager
    def refill(self) -> _Carrier:
        """Make more carriers, and return one of them."""
        if getattr(_this_thread, "makes_carriers", False):
            # Making one takes one. That product is thrown away, so a tensor without the flag will do.
            return _Carrier(torch.empty((), dtype=WIDEST_DTYPES[type(self._example)], device="cpu"), [])
        first, *rest = in_fresh_thread(self._make_batch)
        self.idle.extend(rest)
        return first

    def _make_batch(self) -> list[_Carrier]:
        _this_thread.makes_carriers = True
        leaf = torch.ones((), requires_grad=True, dtype=torch.float32, device="cpu")
        products: list[Any] = [leaf * self._example for _ in range(_BATCH)]
        return [_Carrier(product.grad_fn._saved_other, self.idle) for product in products]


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
    plain = in_fresh_thread(lambda: [torch.empty((), dtype=torch.float32, device="cpu") for _ in range(_BATCH)])
    _FLOAT32S.extend(_Carrier(tensor, _FLOAT32S) for tensor in plain)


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
    tensor, memory = carrier.tensor, carrier.memory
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
        carrier.home.append(carrier)


#: On the CPU, these first convert a number to the dtype of a float32 target.
CONVERTING_OPERATORS = frozenset(f"aten::{name}_.Tensor" for name in ("add", "sub", "mul", "div"))
#: A float64 holds every integer below this, so converting through one rounds only once.
_EXACT_LIMIT = 2.0**53
_FLOAT32S: list[_Carrier] = []
_store_float32 = struct.Struct("f").pack_into


@never_compile
def call_with_converted_number(
    function: Callable[..., Any], keys: Any, args: Sequence[Any], kwargs: dict[str, Any], positions: Sequence[int]
) -> Any:
    """As `call_with_numbers`, for one of `CONVERTING_OPERATORS`.

    Torch's own conversion is a `copy_`, which would pass through the hook too. Optimizers are full of these calls.
    """
    target, number = args
    kind = type(number)
    plain = (kind is float or kind is int) and -_EXACT_LIMIT < number < _EXACT_LIMIT
    if not (plain and target.dtype is torch.float32 and target.is_cpu):
        return call_with_numbers(function, keys, args, kwargs, positions)
    try:
        carrier = _FLOAT32S.pop()
    except IndexError:
        return call_with_numbers(function, keys, args, kwargs, positions)
    _store_float32(carrier.memory, 0, number)
    try:
        return function(keys, target, carrier.tensor, **kwargs)
    finally:
        _FLOAT32S.append(carrier)
