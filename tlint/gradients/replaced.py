"""An optimizer that steps while the loss trains what has replaced its parameters."""

from __future__ import annotations

from itertools import islice

from tlint.machine.machine import Machine
from tlint.values.graph import DIFFERENTIABLE, in_order, upstream
from tlint.values.kinds import Instance, Value

from .certain import has_happened, live


def note_step(vm: Machine, optimizer: Value) -> None:
    """An optimizer is about to step. Has the pass before it trained only newer leaves, which none holds?"""
    learning, history, last = vm.learning, vm.history, vm.history.last_pass
    if not (isinstance(optimizer, Instance) and learning.optimizers.get(optimizer) and last and last.accumulates):
        return
    held, filled_at = learning.optimizers[optimizer], learning.filled_at[optimizer].time
    if any(each.passes or each.handled_at for each in filter(None, map(history.gradients.get, held))):
        return
    if max(history.gradients_hidden_at, history.pass_hidden_at) > filled_at or not has_happened(vm, last.moment):
        return
    # Where the loss is computed from what an optimizer holds, any fault lies in a cut.
    behind = list(upstream(last.roots, DIFFERENTIABLE, arms=vm.arms))
    is_held = any(not each.isdisjoint(node.leaf for node in behind) for each in learning.optimizers.values())
    is_starved = any(leaf in learning.blocked and leaf not in learning.reached for leaf in held)
    if not (is_held or is_starved or any(node.is_guess for node in behind)):
        # A loss that is itself a leaf is a dummy.
        trained = (node.leaf for node in in_order(live(vm, last.roots)) if node.leaf and node not in last.roots)
        newer = (leaf for leaf in trained if leaf.made and leaf.made.time > filled_at)
        learning.replacements.update(dict.fromkeys(islice(newer, 1), optimizer))
