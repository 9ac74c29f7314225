"""Applies transforms by name, for `--assume` and for the wrappers that config declares."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from tlint.machine.machine import Machine
from tlint.machine.registry import external
from tlint.tensors.opaque import weights_of
from tlint.values.kinds import Builtin, Call, Const, Method, Unknown, Value
from tlint.values.tensors import Tensor
from tlint.values.trees import leaves
from tlint.vocabulary.transform_table import TRANSFORMS, Calling

from . import training
from .boundary import innermost


def wrapper_applying(vm: Machine, transforms: tuple[str, ...]) -> Builtin:
    """Return a wrapper that transforms its first argument. Given further arguments, it calls it with them."""

    def run(call: Call) -> Value:
        if not call.positional:
            return wrapper
        function = call.positional[0]
        for name in reversed(transforms):
            function = _apply(vm, name, function)
        rest = call.positional[1:]
        return vm.call(function, Call(rest, is_assumed=True)) if any(map(_holds_data, rest)) else function

    wrapper = Builtin("wrapper", run)
    return wrapper


def _apply(vm: Machine, name: str, function: Value) -> Value:
    site = vm.at

    def run(call: Call) -> Value:
        vm.uncalled.pop(result, None)
        # We cannot know how the transform is called, so nothing about the call or the result counts as a misuse.
        call = replace(call, is_assumed=True)
        with vm.setting(at=site, judges_misuse=False):
            return _call_under(vm, name, function, call)

    result = Builtin(name, run, function)
    if isinstance(function, Builtin):
        vm.uncalled.pop(function, None)
    if not vm.stack:
        vm.uncalled[result] = site
    return result


def _call_under(vm: Machine, name: str, function: Value, call: Call) -> Value:
    if TRANSFORMS[name].calling is Calling.OUTPUTS:
        return _call_and_train(vm, name, function, call)
    options: dict[str, Value] = {option: Const(value) for option, value in TRANSFORMS[name].options.items()}
    row = TRANSFORMS[name] if TRANSFORMS[name].paths else TRANSFORMS[TRANSFORMS[name].form_of]
    transform, arguments = external(row.paths[0]), vm.seq("tuple", call.positional)
    if row.calling is Calling.PRIMALS:
        return vm.item(vm.call(transform, Call([function, *call.positional], options, is_assumed=True)), Const(0))
    options |= dict.fromkeys(row.functions, function)
    if row.calling is Calling.TANGENTS:
        options |= {"primals": arguments, "tangents": arguments}
    elif row.calling is Calling.ARGNUMS:
        data = [n for n, each in enumerate(call.positional) if _holds_data(each)]
        options["argnums"] = vm.seq("tuple", map(Const, data or [0]))
    options |= dict.fromkeys(row.examples.split()[:1], arguments)
    result = vm.call(transform, Call([], options, is_assumed=True))
    return result if row.calls_at_once else vm.call(result, call)


def _call_and_train(vm: Machine, name: str, function: Value, call: Call) -> Value:
    """Differentiate by the arguments, and by the parameters of a module or of a method's module."""
    vm.log.sites.setdefault(vm.at, name)
    given = [vm.map_leaves(each, partial(training.differentiable, vm)) for each in call.positional]
    outputs = training.outputs_in(result := vm.call(function, call.with_positional(given)))
    target = innermost(function)
    weights = weights_of(target.receiver if isinstance(target, Method) else target)
    note = f"`{name}` differentiates the result"
    link = training.train(vm, training.with_gradients(outputs) or outputs, training.leaves_of([*given, *weights]), note)
    training.check_each_output(vm, result, given, link)
    return result


def _holds_data(value: Value) -> bool:
    return any(isinstance(leaf, Tensor | Unknown) for leaf in leaves(value))
