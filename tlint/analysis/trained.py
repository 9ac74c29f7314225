"""Runs a module's `forward`, which someone trains who is not in sight."""

from __future__ import annotations

import re
from dataclasses import replace

from tlint.gradients import starved
from tlint.gradients.certain import is_real_leaf
from tlint.gradients.roles import Role, role_of
from tlint.machine.machine import Machine
from tlint.models.torch.autograd.rehearsal import rehearsal
from tlint.models.torch.transforms import training
from tlint.tensors import module_tree
from tlint.tensors.operands import gather
from tlint.tensors.presumed import presume_module, presumed_weights
from tlint.values.graph import DIFFERENTIABLE, Leaf, Link, Passage, upstream
from tlint.values.kinds import (
    Call,
    Class,
    Instance,
    Unknown,
    Value,
)
from tlint.values.paths import Why
from tlint.values.signals import Raised
from tlint.values.tensors import Presumption, Tensor
from tlint.values.trees import leaves

from .arguments import assumed_call, built, default_call, signature

#: Enough for a block and its parts. A whole network would only repeat their starts.
_STEPS_FOR_PARTS = 150
_GIVES_LOSS = re.compile(r"loss|train(ing)?_step", re.IGNORECASE)
_LOSS = re.compile(r"(?:Loss|Criterion|CrossEntropy)(?:[\dV_]\w*)?$")
#: A loss may take these first, and nobody differentiates by them.
_TARGET = re.compile(r"target|label|true|^gt|_gt$|mask|^y$")


def train_module(vm: Machine, cls: Class) -> None:
    """Build it with its defaults, call it, and keep only what harms its own parameters."""
    # A base that is not installed may be a module.
    if "torch.nn.Module" not in cls.ancestry and not (cls.is_open and not any(map(_is_torchs, cls.mro))):
        return
    vm.log.module = vm.at
    vm.premises = replace(vm.premises, settings_can_be_set=False, steps_for_parts=_STEPS_FOR_PARTS)
    module = built(vm, cls)
    forward = vm.attribute(module, "forward")
    is_loss = _is_loss(vm, cls, forward)
    if not is_loss and not _may_have_weights(module):
        return
    backbones = [each for each in _unknown_parts(module, Why.UNFOLLOWED) if not each.node and presume_module(vm, each)]
    call = default_call(vm, forward)
    prediction = _give_tensor(vm, forward, call, is_loss=is_loss)
    try:
        result = vm.call(module if module_tree.is_module(module) else forward, call)
    except Raised:
        vm.unchecked(f"`{cls.name}` seems to raise with its defaults")
        return
    outputs = training.outputs_in(result)
    # If no result needs a gradient, it is not for training, unless it calls itself a loss. Metrics share their bases.
    tensors = (each for each in outputs if isinstance(each, Tensor))
    constants = (each for each in tensors if _LOSS.search(cls.name) or (not is_loss and _copies_bare_parameter(each)))
    outputs = training.with_gradients(outputs) or list(constants)
    own = training.leaves_of([*module_tree.parameters(module), *prediction])
    own += _live_weights(vm, [*_unknown_parts(module, Why.CALLER), *backbones], outputs)
    del vm.log.judgements[:]  # The transforms inside it have starts of their own, which assume less.
    link = training.train(vm, outputs, own, f"`{cls.name}` is built with its defaults, and trained")
    if not vm.learning.blocked.keys() <= vm.learning.reached.keys():
        _train_other_outputs(vm, module, link)


def _train_other_outputs(vm: Machine, module: Instance, link: Link) -> None:
    """A layer that only picks something for the result may learn from an optional output, or a loss of its own."""
    methods = (entry.binds[0] for entry in module.cls.all_entries() if entry.kind == "def")
    for name in dict.fromkeys(["forward", *filter(_GIVES_LOSS.search, methods)]):
        with rehearsal(vm):
            method = vm.attribute(module, name)
            result = vm.call(method, assumed_call(vm, method, trusts_defaults=False, builds=False))
            starved.note_reached(vm, gather(vm, *training.outputs_in(result)).nodes, link, accumulates=True)


def _is_loss(vm: Machine, cls: Class, forward: Value) -> bool:
    """`FocalLossWithLogits` takes a target, and `LossScaler` does not."""
    takes_target = any(_TARGET.search(each.name) for each in signature(vm, forward)[1][1:2])
    return any(_LOSS.search(each.name) or (takes_target and "Loss" in each.name) for each in cls.mro)


def _copies_bare_parameter(output: Tensor) -> bool:
    """A wrapper for inference lets go of what a network has predicted. This lets go of a parameter itself."""
    graph = upstream(filter(None, [output.node]), DIFFERENTIABLE)
    cuts = [node for node in graph if node.passage is Passage.CUT and node.op != "alias"]
    behind = list(upstream(cuts, DIFFERENTIABLE))
    is_predicted = any(node.is_guess or role_of(node.op) is Role.LAYER for node in behind)
    return any(map(is_real_leaf, behind)) and not is_predicted


def _may_have_weights(module: Instance) -> bool:
    """Without any, there is nothing of its own to harm."""
    held = (
        each for _, part in module_tree.walk(module) for _, value in module_tree.members(part) for each in leaves(value)
    )
    return any(isinstance(each, Unknown) or (isinstance(each, Tensor) and each.leaf) for each in held)


def _unknown_parts(module: Instance, why: Why) -> list[Unknown]:
    held = (each for _, value in module_tree.members(module) for each in leaves(value))
    return [each for each in held if isinstance(each, Unknown) and each.why is why]


def _live_weights(vm: Machine, parts: list[Unknown], outputs: list[Value]) -> list[Leaf]:
    """Return those that the result has a gradient by. Any other may be a frozen teacher's."""
    given = (presumed_weights(vm, each) for each in parts)
    live = {node.leaf for node in upstream(gather(vm, *outputs).nodes, [Passage.OPEN])}
    return [leaf for leaf in training.leaves_of(filter(None, given)) if leaf in live]


def _is_torchs(cls: Class) -> bool:
    return cls.name.startswith("torch.")


def _give_tensor(vm: Machine, forward: Value, call: Call, *, is_loss: bool) -> list[Value]:
    """Take the first argument for a tensor, or a container of them. Return it if it is a loss's prediction."""
    _, parameters = signature(vm, forward)
    if not (call.positional and parameters):
        return []
    if isinstance(call.positional[0], Unknown) and not parameters[0].annotation:
        call.positional[0] = Tensor(vm.new_store(), [], presumed=Presumption())
    if is_loss and isinstance(call.positional[0], Tensor) and not _TARGET.search(parameters[0].name):
        return [training.differentiable(vm, call.positional[0])]
    return []
