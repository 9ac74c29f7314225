"""Walks an `nn.Module`'s submodules, parameters and buffers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeGuard

from tlint.gradients import freezes
from tlint.machine.machine import Machine
from tlint.syntax.places import Place
from tlint.values.kinds import (
    ITEMS,
    REST,
    Builtin,
    Const,
    Dict,
    Instance,
    Items,
    Plain,
    Seq,
    Union,
    Unknown,
    Value,
    as_flag,
    options,
)
from tlint.values.paths import Why
from tlint.values.tensors import AUTOGRAD, UNINITIALIZED, Tensor
from tlint.values.trees import leaves

from .operands import declare_constant

#: The slot where a container module keeps its list or dict. Slots that are not attributes have tuples for keys.
CONTENT = ("content",)
COLD = ("cold",)
#: Of a layer whose kernel depends on it.
DTYPE = ("dtype",)
#: The name of a container's further children, of unknown number.
OTHERS = "*"


def is_module(value: Value | None) -> TypeGuard[Instance]:
    return isinstance(value, Instance) and "torch.nn.Module" in value.cls.ancestry


def members(module: Instance) -> list[tuple[str, Value]]:
    named = [(name, value) for name, value in module.attributes.items() if isinstance(name, str)]
    content = module.attributes.get(CONTENT)
    if isinstance(content, Seq):
        known = len(content.items.known)
        return [(str(n) if n < known else OTHERS, each) for n, each in enumerate(content.items.all)] + named
    if isinstance(content, Dict):
        return [(key if isinstance(key, str) else OTHERS, each) for key, each in content.state.items()] + named
    return named


def _held(module: Instance, kinds: tuple[type[Value], ...]) -> list[tuple[str, Value]]:
    """Return the members that may be of these kinds. Most are plain settings, and a whole tree has thousands."""
    if CONTENT in module.attributes:
        return [each for each in members(module) if type(each[1]) in kinds]
    return [(name, each) for name, each in module.attributes.items() if type(each) in kinds and isinstance(name, str)]


def put(vm: Machine, module: Instance, name: str, value: Value) -> None:
    """Set an attribute, which for a container may be one of its items."""
    content = module.attributes.get(CONTENT)
    freezes.note_store(vm, module, name, value)
    if ("buffer", name) in module.attributes and isinstance(value, Tensor):
        declare_constant(vm, value)
    if isinstance(content, Dict) and name in content.state:
        vm.write(content.state, name, value)
    elif isinstance(content, Seq) and name.isdigit() and int(name) < len(content.items.known):
        vm.set_item(content, Const(int(name)), value)
    elif isinstance(content, Seq) and name == OTHERS and content.items.rest:
        vm.write(content.state, ITEMS, Items(content.items.known, value), value)
    else:
        vm.write(module.attributes, name, value)


def children(module: Instance) -> Iterator[tuple[str, Instance]]:
    for name, value in _held(module, (Instance, Builtin, Union)):
        for each in options(value):
            inner = each.wrapped if isinstance(each, Builtin) and each.name == "compile" else each
            if is_module(inner):
                yield name, inner


def parts_of(roots: Iterable[Instance]) -> list[Instance]:
    """Return the modules and all their descendants, each once."""
    parts = list(seen := dict.fromkeys(roots))
    for part in parts:
        for _, child in children(part):
            if child not in seen:
                seen[child] = None
                parts.append(child)
    return parts


def walk(root: Instance) -> Iterator[tuple[str, Instance]]:
    """Yield the module and its descendants, each once, with their dotted names."""
    pending, seen = [("", root)], {root}
    while pending:
        path, module = pending.pop()
        yield path, module
        if found := [(f"{path}.{name}".lstrip("."), child) for name, child in children(module) if child not in seen]:
            seen.update([child for _, child in found])
            pending += reversed(found)


def tensors(root: Instance, role: str, *, recurse: bool = True) -> Iterator[tuple[str, Instance, str, Tensor]]:
    """Yield each parameter or buffer with its dotted name, its module, and its name there."""
    for path, module in walk(root) if recurse else [("", root)]:
        for name, value in _held(module, (Tensor, Union)):
            for each in options(value):
                if isinstance(each, Tensor) and ((role, name) in module.attributes or each.role == role):
                    yield f"{path}.{name}".lstrip("."), module, name, each
                    break


def parameters(root: Instance) -> list[Tensor]:
    return [each for *_, each in tensors(root, "parameter")]


def is_known_whole(root: Instance) -> bool:
    """Say whether the module can have no parts but those in sight."""
    parts = [part for _, part in walk(root) if part.cls.code or CONTENT in part.attributes]
    if any(REST in part.attributes or part.cls.is_open for part in parts):
        return False
    found = [(name, each) for part in parts for name, value in members(part) for each in options(value)]
    return not any(name.startswith(OTHERS) or isinstance(each, Unknown) for name, each in found)


def keeps_graph(owner: Value) -> bool:
    """Say whether an object or a part of it holds a computed tensor, which its next step may meet."""
    parts = parts_of([owner]) if isinstance(owner, Instance) else ()
    held = (each for part in parts for _, value in members(part) for each in leaves(value))
    return any(isinstance(each, Tensor) and AUTOGRAD in each.carried and not each.leaf for each in held)


def unknown_mode() -> Plain:
    return Plain("bool", why=Why.MODE)


def forget_values(vm: Machine, module: Instance) -> None:
    for _, value in _held(module, (Tensor,)):
        vm.heap.set(value, numbers=None)


def forget_modes(vm: Machine, root: Instance) -> None:
    """Make unknown what would be a fault only if nobody has changed it: training mode, and cold lazy layers."""
    for module in parts_of([root]):
        if as_flag(module.attributes.get("training")):
            vm.heap.write(module.attributes, "training", unknown_mode())
        if as_flag(module.attributes.get(COLD)):
            vm.heap.write(module.attributes, COLD, Plain("bool"))
        forget_values(vm, module)
        for _, value in _held(module, (Tensor,)):
            if isinstance(value, Tensor) and as_flag(value.state.get(UNINITIALIZED)):
                vm.heap.write(value.state, UNINITIALIZED, Plain("bool"))


def origin(module: Instance) -> tuple[Place, str] | None:
    """Return the step of a trace that says where a stock layer was built."""
    return (module.built_at, f"`{module.cls.name.removeprefix('torch.')}` is built") if module.built_at else None
