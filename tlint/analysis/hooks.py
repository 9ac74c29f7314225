"""Runs a method that a framework trains, where no script is seen to start the framework."""

from __future__ import annotations

from contextlib import suppress
from itertools import product

from tlint.machine.machine import Machine
from tlint.machine.registry import external
from tlint.tensors import module_tree
from tlint.tensors.presumed import presumed_weights
from tlint.values.kinds import (
    Class,
    Const,
    Dict,
    Function,
    Instance,
    Method,
    Seq,
    Unknown,
    Value,
    as_flag,
    as_str,
    is_none,
    options,
    unwrapped,
)
from tlint.values.signals import Raised
from tlint.values.tensors import Tensor
from tlint.values.trees import leaves

from .arguments import assumed_call, built
from .roots import ROOTS, Root


def train_hook(vm: Machine, cls: Class, method: str) -> None:
    bases = set(map(_framework_name, cls.mro))
    root = next((each for each in ROOTS if each.base in bases and method in each.methods), None)
    if not root:
        return
    site, owner = vm.at, built(vm, cls)
    for name in root.prepares:
        _call_own(vm, owner, name)
    optimizers = _optimizers(vm, owner, root)
    vm.log.sites.setdefault(site, "backward")
    hook = vm.attribute(owner, method)
    backward = _own_method(vm, owner, root.backward)
    is_automatic = not root.is_automatic or bool(as_flag(vm.attribute(owner, root.is_automatic)))
    if is_automatic and not optimizers:
        optimizers = [vm.invoke(external("torch.optim.SGD"), vm.seq("list", module_tree.parameters(owner)))]

    def step() -> None:
        vm.at, call = site, assumed_call(vm, hook)
        loss = _loss_in(vm, vm.call(hook, call))
        if is_automatic and not is_none(loss):
            if root.takes_model:
                _trust_weights(vm, call.at(0))
            vm.at = site
            if backward:  # An older framework also passes the optimizer and its index.
                others = assumed_call(vm, backward)
                vm.call(backward, others.with_positional([loss, *others.positional[1:]]))
            else:
                vm.invoke(external("torch.autograd.backward"), loss)
            for name, optimizer in product(("step", "zero_grad"), optimizers):  # They may hold the same parameters.
                vm.invoke(vm.attribute(optimizer, name))

    try:
        step()
    except Raised:
        vm.log.not_checked.setdefault(site, f"`{method}` seems to raise")
        return
    # Else a second step would show nothing new.
    if root.between and (not is_automatic or module_tree.keeps_graph(owner)):
        for name in root.between:
            _call_own(vm, owner, name)
        step()


def _trust_weights(vm: Machine, model: Value) -> None:
    """What a framework trains has weights."""
    weights = presumed_weights(vm, model) if isinstance(model, Unknown) else None
    if isinstance(weights, Tensor) and weights.leaf:
        weights.leaf.is_presumed = False


def _framework_name(cls: Class) -> str:
    home = cls.members and cls.members.frame.parent
    module = as_str(home.module.lookup("__name__")) if home else cls.name
    return f"{(module or '').partition('.')[0]}.{cls.name.rpartition('.')[2]}"


def _own_method(vm: Machine, owner: Instance, name: str) -> Value | None:
    method = vm.member(owner.cls, name, owner)
    function = method.function if isinstance(method, Method) else method
    return method if isinstance(function, Function) and vm.is_own(function.code.at) else None


def _call_own(vm: Machine, owner: Instance, name: str) -> Value | None:
    if method := _own_method(vm, owner, name):
        with suppress(Raised), vm.setting(initialising=True):
            return vm.call(method, assumed_call(vm, method))
    return None


def _optimizers(vm: Machine, owner: Instance, root: Root) -> list[Value]:
    found = _call_own(vm, owner, root.optimizers) if root.optimizers else None
    parts = leaves(found) if found else ()
    return [each for each in parts if isinstance(each, Instance) and "torch.optim.Optimizer" in each.cls.ancestry]


def _loss_in(vm: Machine, result: Value) -> Value:
    def loss(value: Value) -> Value:
        key = "loss" if isinstance(unwrapped(value), Dict) else 0 if isinstance(unwrapped(value), Seq) else None
        return value if key is None else vm.item(value, Const(key))

    found = [loss(each) for each in options(result) if not is_none(each)]
    return vm.join(found) if found else result
