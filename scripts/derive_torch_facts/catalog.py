"""Which operators there are, and what their signatures and schemas declare."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch._jit_internal import boolean_dispatched

from .recipes import PARAMETERS, RECIPES

_NAMESPACES = {
    "": torch,
    "F.": torch.nn.functional,
    "linalg.": torch.linalg,
    "special.": torch.special,
    "fft.": torch.fft,
}
#: Python functions of these modules compute with tensors. Others in the same namespaces are utilities.
_COMPUTING_MODULES = {"torch.functional", "torch.nn.functional", "torch._lowrank", "torch._lobpcg"}


@dataclass(frozen=True)
class Entry:
    name: str
    #: The function if there is one, else the method.
    run: Callable[..., Any]
    #: `function`, `method` or both.
    forms: frozenset[str]

    @property
    def in_place(self) -> bool:
        return self.name.endswith("_")

    @property
    def tags(self) -> set[str]:
        return {tag.name for overload in overloads(self.name) for tag in overload.tags}


@cache
def catalog() -> dict[str, Entry]:
    """Return every public function and method that takes or makes a tensor, sorted by name."""
    methods = _public_routines(torch.Tensor)
    functions = {
        prefix + name: function
        for prefix, namespace in _NAMESPACES.items()
        for name, function in _public_routines(namespace).items()
        if prefix + name in methods or _computes(prefix + name, function)
    }
    entries = {}
    for name in sorted(methods.keys() | functions.keys()):
        forms = frozenset(form for form, found in (("function", functions), ("method", methods)) if name in found)
        entries[name] = Entry(name, functions.get(name) or methods[name], forms)
    return entries


def _public_routines(namespace: object) -> dict[str, Callable[..., Any]]:
    members = {name: getattr(namespace, name) for name in dir(namespace) if not name.startswith("_")}
    return {name: member for name, member in members.items() if inspect.isroutine(member)}


def _computes(name: str, function: Callable[..., Any]) -> bool:
    if name in RECIPES or function.__module__ in _COMPUTING_MODULES:
        return True
    if inspect.isbuiltin(function) and function.__module__.startswith("torch._C._"):
        return True
    return any("Tensor" in str(overload._schema) for overload in overloads(name))


@cache
def overloads(name: str) -> list[Any]:
    """Return the ATen overloads behind a name, less those for `out=` and those that only TorchScript has."""
    packet = getattr(torch.ops.aten, name.removeprefix("F.").replace(".", "_"), None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return []
    found = [getattr(packet, overload) for overload in packet.overloads()]  # type: ignore[no-untyped-call]
    return [
        overload
        for overload in found
        if torch._C._dispatch_has_kernel(overload.name())
        and not any(argument.is_out for argument in overload._schema.arguments)
    ]


def usual_schema(name: str) -> Any | None:
    """Return the schema of the overload that takes `dim`, else of the plainest one."""

    def preference(overload: Any) -> tuple[bool, bool, int]:
        names = _positional(overload._schema)
        return "dim" in names, overload._schema.overload_name in ("", "Tensor", "self"), len(names)

    return max(overloads(name), key=preference)._schema if overloads(name) else None


def _positional(schema: Any) -> list[str]:
    return [argument.name for argument in schema.arguments if not argument.kwarg_only]


def parameters(entry: Entry) -> tuple[str, ...]:
    if entry.name in PARAMETERS:
        return tuple(PARAMETERS[entry.name].split())
    function = entry.run
    while inspect.isfunction(function) and function in boolean_dispatched:
        function = boolean_dispatched[function]["if_false"]
    if inspect.isfunction(function):
        declared = inspect.signature(function).parameters.values()
        names = [each.name for each in declared if each.kind <= each.POSITIONAL_OR_KEYWORD]
    elif schema := usual_schema(entry.name) or usual_schema(function.__name__):
        names = _positional(schema)
    else:
        names = ["self"]
    return tuple("input" if name == "self" else name for name in names)
