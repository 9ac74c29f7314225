"""A backward pass that the source does not hold: that of `--assume backward`, and of a module that is checked alone."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tlint.gradients import passes, reach, shortcuts, starved
from tlint.gradients.certain import live
from tlint.machine.machine import Machine
from tlint.tensors.module_tree import is_module
from tlint.tensors.operands import gather, make_leaf
from tlint.values.graph import Leaf, Link
from tlint.values.kinds import Instance, Unknown, Value
from tlint.values.tensors import AUTOGRAD, Presumption, Tensor
from tlint.values.trees import leaves


def differentiable(vm: Machine, value: Value) -> Value:
    """Return a made-up argument that requires a gradient. It is no leaf, since a caller computes it."""
    if isinstance(value, Unknown):
        value = Tensor(vm.new_store(), [], presumed=Presumption())
    if isinstance(value, Tensor) and not value.carried:
        vm.heap.set(make_leaf(vm, value), leaf=None)
    return value


def leaves_of(values: Iterable[Value]) -> list[Leaf]:
    nodes = [each.own_node for value in values for each in leaves(value) if isinstance(each, Tensor)]
    seen = set(nodes)
    for node in nodes:
        if node and node.choice and not node.leaf:  # Each arm has made its own.
            nodes += [each for each in node.parents if each not in seen]
            seen.update(node.parents)
    return [node.leaf for node in nodes if node and node.leaf]


def outputs_in(result: Value) -> list[Value]:
    """Return the parts of a result, and the fields of those that are records."""
    parts = list(leaves(result))
    records = (each for each in parts if isinstance(each, Instance) and not is_module(each))
    return parts + [leaf for each in records for field in each.attributes.values() for leaf in leaves(field)]


def with_gradients(outputs: Iterable[Value]) -> list[Value]:
    """What is returned beside them is for a log or a metric."""
    return [each for each in outputs if isinstance(each, Tensor | Unknown) and AUTOGRAD in each.carried]


def train(vm: Machine, outputs: Sequence[Value], meant_to_train: Sequence[Leaf], note: str) -> Link:
    link = Link(vm.trace, vm.at, note, AUTOGRAD)
    roots = gather(vm, *outputs).nodes
    reach.backward_ran(vm, roots, None, link, frees=True, meant_to_train=meant_to_train)
    if vm.premises.settings_can_be_set:
        passes.backward_ran(vm, roots, None, link, frees=True, is_assumed=True)
        if roots and meant_to_train:
            starved.check_argument(vm, roots, meant_to_train[0], link)
            shortcuts.check(vm, roots, meant_to_train, link)
    elif roots:
        starved.note_reached(vm, roots, link, accumulates=True)
        nodes = list(live(vm, roots))
        for node in () if {node.leaf for node in nodes}.isdisjoint(meant_to_train) else nodes:
            if node.on_backward:
                node.on_backward(link, nodes)
        starved.note_blocked(vm, roots, link)
        vm.learning.stepped.update(meant_to_train)
    return link


def check_each_output(vm: Machine, result: Value, arguments: Sequence[Value], link: Link) -> None:
    """Look for draws. What is only presumed to be a tensor may be a plain number, as the scale of noise mostly is."""
    tensors = leaves_of(each for each in arguments if isinstance(each, Tensor) and not each.presumed)
    lost = set(tensors) - {node.leaf for node in live(vm, gather(vm, *outputs_in(result)).nodes)}
    for outputs in map(outputs_in, leaves(result)) if lost else ():
        if with_gradients(outputs):  # Else it is plainly data, such as an action beside its value.
            starved.check_draws(vm, gather(vm, *outputs).nodes, lost, link)
