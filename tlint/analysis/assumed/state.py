"""Modules that keep a graph from one step to the next, and the options under which they do."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tlint.machine.machine import Machine
from tlint.tensors import module_tree
from tlint.values.graph import Node
from tlint.values.kinds import Instance, Method, Plain, Union, Value
from tlint.values.paths import Arms, Equals, Why, answers, holds
from tlint.values.tensors import AUTOGRAD, Tensor

from .made_up import Arguments, Variant

#: A module with such a method has state on purpose, and its owner lets go of that between steps.
_LETS_GO = re.compile(r"(?:^|_)(?:reset(?!_param|_running)|detach|clear|init_(?:hidden|state))")
#: An option that turns on a cache for generating, where nobody takes a step.
_FOR_INFERENCE = re.compile(r"cach|decod|infer|generat|stream|increment", re.IGNORECASE)
_MOST_VARIANTS = 2
_DEEPEST_JOIN = 6


def keeping_variants(arguments: Arguments, target: Value) -> list[Variant]:
    """A second step proves nothing about a buffer that is updated on one arm only. These variants take that arm."""
    owner, found = target.receiver if isinstance(target, Method) else target, dict[Variant, None]()
    if not module_tree.is_module(owner):
        return []
    for _, part in module_tree.walk(owner):
        buffers = (value for name, value in module_tree.members(part) if ("buffer", name) in part.attributes)
        ways = [arms for value in buffers for arms in _arms_with_graph(arguments.vm, value, _DEEPEST_JOIN)]
        if ways and not (_lets_go(owner) or _lets_go(part)):
            found |= dict.fromkeys(filter(None, (_variant(arguments, arms) for arms in ways if _is_one_path(arms))))
    return sorted(found, key=lambda each: len(each.settings or ()))[:_MOST_VARIANTS]


def _is_one_path(arms: Arms) -> bool:
    return all(holds(arm, arms) for arm in arms)


def _lets_go(module: Instance) -> bool:
    return any(_LETS_GO.search(name) for entry in module.cls.all_entries() for name in entry.binds)


def _arms_with_graph(vm: Machine, value: Value | Node | None, depth: int) -> Iterator[Arms]:
    if not depth:
        return
    if isinstance(value, Union):
        yield from (arms for each in value.options for arms in _arms_with_graph(vm, each, depth))
    elif isinstance(value, Tensor) and AUTOGRAD in value.carried and not value.leaf:
        yield from _arms_with_graph(vm, value.node, depth)
    elif isinstance(value, Node) and value.made:
        yield value.made.arms
    elif isinstance(value, Node):
        for parent in value.parents:
            yield from ((*value.arm_to(parent), *arms) for arms in _arms_with_graph(vm, parent, depth - 1))


def _variant(arguments: Arguments, arms: Arms) -> Variant | None:
    settings, is_training = dict[str, bool | str](), False
    for question, answer in answers(arms).items():
        if isinstance(question, Plain) and question.why is Why.MODE:
            is_training = is_training or answer
        elif isinstance(question, Plain) and question.kind == "bool" and question in arguments.opened:
            settings[arguments.opened[question]] = answer
        elif isinstance(question, Equals) and answer and question.subject in arguments.opened:
            settings[arguments.opened[question.subject]] = str(question.constant)
    if not is_training and any(_FOR_INFERENCE.search(f"{name} {value}") for name, value in settings.items()):
        return None
    return Variant(settings=tuple(sorted(settings.items()))) if settings or is_training else None
