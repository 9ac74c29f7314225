"""Calls that cannot be followed. Their result still depends on all that went in."""

from __future__ import annotations

from collections.abc import Sequence

from tlint.gradients import steps
from tlint.machine.machine import Machine
from tlint.values.graph import Node, Passage
from tlint.values.kinds import NONE, Call, Const, Method, Unknown, Value, why_of
from tlint.values.paths import Why
from tlint.values.tensors import Tensor, without_gradients
from tlint.values.trees import leaves

from . import module_tree, presumed
from .operands import gather

#: The methods by which a container, or a tensor whose name ends with `_`, takes its arguments in.
_MUTATORS = ("append", "extend", "insert", "update", "add")


def call_unknown(
    vm: Machine, what: str, call: Call, why: Why = Why.UNFOLLOWED, weights: Sequence[Value] = ()
) -> Unknown:
    """It is listed at once under a transform, and otherwise when its result reaches a backward pass."""
    reason = f"cannot follow a call of {what}"
    if vm.stack:
        vm.unchecked(reason)
        vm.log.needs_callers = vm.log.needs_callers or why is Why.CALLER
    for leaf in (leaf for value in call.values for leaf in leaves(value)):
        if module_tree.is_module(module := leaf.receiver if isinstance(leaf, Method) else leaf):
            module_tree.forget_modes(vm, module)  # The callee may run it, or call `eval()`.
    steps.lose_sight(vm, [*call.values, *(each for each in weights if isinstance(each, Unknown))])
    return result_of(vm, what, [*call.values, *weights], why, reason)


def result_of(vm: Machine, what: str, sources: Sequence[Value], why: Why, reason: str | None) -> Unknown:
    inputs = gather(vm, *sources)
    carried = inputs.carried.union(*(each.carried for each in sources if isinstance(each, Unknown)))
    node = (
        Node(tuple(inputs.nodes), Passage.OPEN if vm.grad_enabled else Passage.STOP, "call") if inputs.nodes else None
    )
    if node:
        node.is_guess, node.made = True, vm.moment()
    if node and reason and carried:
        node.unfollowed = vm.own_place(), reason
    what = what if what.startswith("the result") else f"the result of {what}"
    return Unknown(what, node, why, carried if vm.grad_enabled else without_gradients(carried))


def call_external(vm: Machine, name: str, call: Call, *, is_missing: bool) -> Value:
    """Call something without a model: of a package that is missing, or of one that is never read."""
    if is_missing:
        vm.note_missing(name, vm.own_place())
        return call_unknown(vm, f"`{name}`", call)
    reason = f"cannot follow a call of `{name}`" if name.startswith("torch.") else None
    if reason and not gather(vm, *call.values).carried.isdisjoint(vm.stack):
        vm.unchecked(reason)
    return result_of(vm, f"`{name}`", call.values, Why.UNFOLLOWED, reason)


def call_value(vm: Machine, callee: Unknown, call: Call) -> Value:
    """Call an unknown value. It may be a method of another, or a module with weights of its own."""
    owner, name = callee.owner or (None, "")
    is_plain = not callee.node and all(isinstance(each, Const) for each in call.values)
    if owner and is_plain and name == "get" and call.positional:
        return presumed.item_of_unknown(vm, owner, call.positional[0])
    if is_plain and callee.why is Why.SETTING:
        return Unknown(callee.what, why=Why.SETTING)
    weights = presumed.weights_behind(vm, callee) if gather(vm, *call.values).may_hold_tensors else None
    if weights and callee.why is Why.CALLER:  # A caller or a subclass knows which model it is.
        vm.log.needs_callers = True
    why = max(callee.why, why_of(*call.values))
    result = call_unknown(vm, callee.what, call, why, [callee, weights or NONE])
    if name == "log_prob" and result.node:  # What it is multiplied by is an advantage.
        result.node = Node((result.node,), op=name)
    if owner and (name in _MUTATORS or (name.endswith("_") and not name.endswith("__"))):
        presumed.absorb(vm, owner, *call.values)
    return result


def weights_of(receiver: Value | None) -> list[Tensor]:
    """Return what a method of a module may compute with."""
    return module_tree.parameters(receiver) if module_tree.is_module(receiver) else []
