"""Following a value through the operations that compute with it, by colouring their results."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from .._private.compilers import is_fake, is_jit_tracing
from .._private.functorch import view_base, wrappers
from .._private.storage import storage_key, unobserved, unwrap
from .calls import leaves, tensors_in
from .marks import Dye, Marks
from .operation import Operation

#: Only their first argument gives values; any other gives a shape, a dtype or a device.
_FIRST_ARGUMENT_ONLY = {"to", "type_as", "expand_as", "view_as", "reshape_as", "resize_as", "resize_as_"}
#: The table calls these flat, but they copy values, and a gradient that they lose is one fault with the first.
_COPIES = {"tensor", "new_tensor", "new_full", "full", "full_like", "linspace", "logspace", "arange"}
_MOST_NUMBERS = 4096
_LARGEST_COPY = 1 << 16


@dataclass
class _Copy:
    """Numbers that a legacy constructor has read. Its result is out of a mode's sight, and is known by them."""

    dyes: frozenset[Dye]
    numbers: list[float]
    #: The memory that they were read from.
    sources: set[int]
    #: How many more tensors to look at.
    patience: int = 200


DYES: Marks[frozenset[Dye]] = Marks()
#: The colours that have left torch, and the objects that they left in.
LOST: set[Dye] = set()
_NUMBERS: dict[int, tuple[object, frozenset[Dye]]] = {}
_COPIED: list[_Copy] = []


def dyes_of(tensor: Tensor) -> frozenset[Dye]:
    found = frozenset[Dye]().union(*DYES.under(tensor))
    return found | _recognise(tensor) if _COPIED else found


def dyes_in(value: object) -> frozenset[Dye]:
    return frozenset[Dye]().union(*map(dyes_of, tensors_in(value)))


def colour(tensor: Tensor, dyes: frozenset[Dye], *, inside: bool = True) -> None:
    """Colour a tensor, and what it wraps, so that the colour is still there when a transform unwraps its result."""
    for layer in wrappers(tensor) if inside else (tensor,):
        DYES.mark(layer, dyes | (DYES.on(layer) or dyes))


def colour_memory(tensor: Tensor, dyes: frozenset[Dye]) -> None:
    """Colour a tensor that is written to, and the one that it views."""
    colour(tensor, dyes)
    for layer in wrappers(tensor):
        if (base := view_base(layer)) is not None:
            colour(base, dyes, inside=False)


def leave_into_tensor(number: object, dyes: frozenset[Dye], source: Tensor) -> None:
    """Note that a legacy constructor has read a coloured number."""
    leave(None, dyes)
    if isinstance(number, float):
        if not (_COPIED and _COPIED[-1].dyes == dyes and _COPIED[-1].patience == _Copy.patience):
            _COPIED.append(_Copy(dyes, [], set()))
        _COPIED[-1].numbers.append(number)
        _COPIED[-1].sources.add(storage_key(source))


def leave(value: object, dyes: frozenset[Dye]) -> None:
    """Note that Python numbers or an array now hold a coloured value."""
    for dye in dyes:
        dye.lost = True
        dye.guess = dye.guess or Dye(dye.differentiable, dye.reverse_only)
    LOST.update(dyes)
    for number in leaves(value):
        # Python shares small integers, so only a float or an array is known again by its identity.
        if len(_NUMBERS) < _MOST_NUMBERS and _may_hold_value(number):
            _NUMBERS[id(number)] = (number, dyes)


def spread(operation: Operation, result: object) -> None:
    """Pass the colours of an operation's arguments on to what it made or wrote."""
    dyes = _incoming(operation)
    if not dyes:
        return
    name, flags = operation.name, operation.function.flags
    if "flat" in flags and name not in _COPIES:
        dyes = frozenset(dye for dye in dyes if not dye.differentiable)
    elif not torch.is_grad_enabled():
        dyes = frozenset(dye for dye in dyes if not dye.reverse_only)
    if not dyes:
        return
    for target in operation.targets:
        colour_memory(target, _fitting(target, dyes))
    outputs = tensors_in(result)
    for output in outputs:
        if fitting := _fitting(output, dyes):
            colour(output, fitting, inside=name != "data")
    if not outputs and not operation.targets and name in ("item", "tolist", "__float__", "numpy", "__array__"):
        leave(result, dyes)


def wash(dyes: Iterable[Dye | None]) -> None:
    """Take some colours off every tensor."""
    gone = {each for dye in dyes if dye for each in (dye, dye.guess) if each}
    if not gone:
        return
    LOST.difference_update(gone)
    _COPIED[:] = [copy for copy in _COPIED if not copy.dyes <= gone]
    for table in (DYES, _NUMBERS):
        for key, (holder, held) in list(table.items()):
            if held <= gone:
                table.pop(key, None)
            elif key in table:
                table[key] = (holder, held - gone)


def forget() -> None:
    for table in (DYES, LOST, _NUMBERS, _COPIED):
        table.clear()


def _incoming(operation: Operation) -> frozenset[Dye]:
    tensors = operation.tensors
    if operation.name in _FIRST_ARGUMENT_ONLY:
        tensors = tensors[:1]
    elif "like" in operation.function.flags:
        tensors = tensors[1:]
    dyes = set[Dye]().union(*map(dyes_of, tensors))
    if LOST and not operation.by_torch:
        literals = operation.frame.f_code.co_consts
        for value in filter(_may_hold_value, operation.values):
            if id(value) in _NUMBERS:
                dyes |= _NUMBERS[id(value)][1]
            elif not any(value is literal for literal in literals):
                dyes.update(dye.guess for dye in list(LOST) if dye.guess)
    return frozenset(dyes)


def _may_hold_value(value: object) -> bool:
    return isinstance(value, float | complex) or type(value).__module__ == "numpy"


def _fitting(tensor: Tensor, dyes: frozenset[Dye]) -> frozenset[Dye]:
    if tensor.is_floating_point() or tensor.is_complex():
        return dyes
    return frozenset(dye for dye in dyes if not dye.differentiable)


def _recognise(tensor: Tensor) -> frozenset[Dye]:
    plain = unwrap(tensor)
    if is_jit_tracing() or is_fake(plain):
        return frozenset()
    if plain.device.type != "cpu" or plain.layout is not torch.strided or plain.numel() > _LARGEST_COPY:
        return frozenset()
    # What the constructor made has no history, unlike the tensors that it read.
    is_new = plain.is_floating_point() and not any(layer.requires_grad for layer in wrappers(tensor))
    for copy in list(_COPIED):
        copy.patience -= 1
        may_be_it = is_new and len(copy.numbers) <= plain.numel() and storage_key(plain) not in copy.sources
        if may_be_it and _holds(plain, copy.numbers):
            _COPIED.remove(copy)
            colour(tensor, copy.dyes)
            for dye in copy.dyes:
                dye.lost = False
            return copy.dyes
        if copy.patience < 0:
            _COPIED.remove(copy)
    return frozenset()


def _holds(plain: Tensor, numbers: list[float]) -> bool:
    with unobserved():
        return set(torch.tensor(numbers, dtype=plain.dtype).tolist()) <= set(plain.detach().reshape(-1).tolist())
