"""A call of an operator that an experiment can repeat with other tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

#: Where an argument is: its position, or its keyword if it can have no position.
Slot = int | str


def tensors_in(value: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    #: The names of the positional parameters, which give keyword arguments their slots.
    parameters: tuple[str, ...] = ()

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def _slot(self, keyword: str) -> Slot:
        return self.parameters.index(keyword) if keyword in self.parameters else keyword

    def tensors(self) -> dict[Slot, list[Tensor]]:
        """Return the tensors of each argument that holds any."""
        arguments = [*enumerate(self.args), *((self._slot(name), value) for name, value in self.kwargs.items())]
        return {slot: found for slot, value in arguments if (found := tensors_in(value))}

    def all_tensors(self) -> list[Tensor]:
        return [tensor for found in self.tensors().values() for tensor in found]

    def map(self, change: Callable[[Slot, Tensor], object]) -> Call:
        """Return the call with each tensor changed, in the order of `all_tensors`."""

        def changed(slot: Slot, value: object) -> object:
            return tree_map_only(Tensor, lambda tensor: change(slot, tensor), value) if tensors_in(value) else value

        args = tuple(changed(slot, value) for slot, value in enumerate(self.args))
        kwargs = {name: changed(self._slot(name), value) for name, value in self.kwargs.items()}
        return replace(self, args=args, kwargs=kwargs)

    def fresh(self) -> Call:
        """Return the call on copies, which it may overwrite."""
        return self.map(lambda _, tensor: tensor.detach().clone(memory_format=torch.contiguous_format))

    def as_function_of(
        self, chosen: Callable[[Slot, Tensor], bool]
    ) -> tuple[Callable[..., list[Tensor]], list[Tensor]]:
        """Return a function of the chosen tensors that gives the result's tensors, and the tensors to pass it."""

        def function(*given: Tensor) -> list[Tensor]:
            supply = iter(given)
            call = self.map(lambda slot, tensor: (next(supply) if chosen(slot, tensor) else tensor).clone())
            return tensors_in(call())

        slots = self.tensors().items()
        return function, [tensor for slot, found in slots for tensor in found if chosen(slot, tensor)]


def error_of(action: Callable[[], object]) -> Exception | None:
    """Run something that torch may refuse, with an exception of any class."""
    try:
        action()
    except Exception as error:
        return error
    return None
