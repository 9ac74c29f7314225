"""`state_dict()`, `.detach()` and `.data` share a parameter's memory, so they change with each step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tlint.machine.machine import Machine
from tlint.values.graph import Leaf, Moment, Node
from tlint.values.kinds import Unknown, Value
from tlint.values.paths import are_compatible
from tlint.values.tensors import AUTOGRAD, Tensor
from tlint.values.trees import leaves
from tlint.vocabulary.training import StaleSnapshot

from .certain import has_happened, report

_SNAPSHOT = "state_dict"
_WORDS = {_SNAPSHOT: "state_dict()", "detach": ".detach()", "alias": ".data"}


def taken(vm: Machine, node: Node | None) -> None:
    """Mark the node of a parameter's entry."""
    if node:
        node.op, node.made = _SNAPSHOT, vm.moment()
        vm.history.snapshots_taken[vm.at, node.parents[0].leaf] += 1


def edited(node: Node | None) -> None:
    """The entries of a state whose keys are unknown may have been replaced by copies."""
    if node and node.op == _SNAPSHOT:
        node.op = "call"


def shared_leaf(node: Node) -> Leaf | None:
    """Return the leaf of which this is a detached alias."""
    while node.op in _WORDS and len(node.parents) == 1:
        if leaf := (node := node.parents[0]).leaf:
            return leaf
    return None


def _aliases(state: Value) -> Iterator[tuple[Node, Leaf]]:
    pending = [each.node for each in leaves(state) if isinstance(each, Tensor | Unknown) and each.node]
    seen = set(pending)
    for node in pending:
        if node.choice:
            pending += [parent for parent in node.parents if parent not in seen]
            seen.update(node.parents)
        elif leaf := shared_leaf(node):
            yield node, leaf


def _overwritten_since(vm: Machine, node: Node, leaf: Leaf) -> Moment | None:
    """Return when the alias was taken, if an optimizer has stepped since."""
    read, gradient = node.occurrence, vm.history.gradients.get(leaf)
    made = node.made or (Moment(read.at, read.trace, read.arms, node.born) if read else None)
    step = gradient and gradient.stepped_by and gradient.step
    is_later = made and step and step.time > node.born and are_compatible(step.arms, made.arms + vm.arms)
    return made if is_later and leaf not in vm.history.rebound else None


def _report(vm: Machine, node: Node, made: Moment, note: str) -> None:
    report(vm, StaleSnapshot(stack=(AUTOGRAD,), op=_WORDS[node.op]), made, None, (vm.own_place(), note))


def used(vm: Machine, state: Value, op: str, into: list[Tensor]) -> None:
    """The state is saved, or is loaded into these parameters."""
    history, restored = vm.history, {tensor.leaf for tensor in into}
    history.snapshots_used[vm.at, op] += 1
    for node, leaf in () if vm.stack else _aliases(state):
        if not (made := _overwritten_since(vm, node, leaf)):
            continue
        # In a loop, it may follow each snapshot at once, on a condition that we cannot match.
        is_taken_once = has_happened(vm, made) and history.snapshots_taken[made.at, leaf] <= 1
        if history.snapshots_used[vm.at, op] > 1 and not is_taken_once:
            return
        # One that is taken whatever happens, and goes elsewhere, may be meant to follow the parameters.
        if leaf in restored or not has_happened(vm, made):
            _report(vm, node, made, f"`{op}` reads it after later steps")
            return


def listed(vm: Machine, last: Value, added: Value) -> None:
    """A list that ends with `last` gets another item."""
    for (old, leaf), (new, same) in zip(_aliases(last), _aliases(added), strict=False):
        if leaf is same and old is not new and (made := _overwritten_since(vm, old, leaf)):
            _report(vm, old, made, "a list keeps it beside a later one")
        return


def subtracted(vm: Machine, tensors: Sequence[Tensor]) -> None:
    """To compare a parameter with its own older alias always gives zero."""
    share_memory = len(tensors) == 2 and tensors[0].overwrites is tensors[1].overwrites
    if not share_memory or vm.stack or any(each.is_part for each in tensors):
        return
    for node in (each.own_node for each in tensors if each.own_node):
        if (leaf := shared_leaf(node)) and (made := _overwritten_since(vm, node, leaf)):
            _report(vm, node, made, "it is compared with the parameter after later steps")
            return
