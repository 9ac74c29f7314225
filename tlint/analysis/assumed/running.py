"""Calls one target under the assumed transforms: with its defaults, with its options open, and with everything."""

from __future__ import annotations

from collections.abc import Callable

from tlint.analysis.starts import NO_TENSOR, Start
from tlint.machine.instances import blank_instance
from tlint.machine.machine import Machine
from tlint.models.torch.transforms.declared import wrapper_applying
from tlint.models.torch.transforms.training import outputs_in
from tlint.tensors import module_tree
from tlint.tensors.opaque import weights_of
from tlint.values.kinds import NONE, Builtin, Call, Class, Descriptor, Instance, Method, Plain, Unknown, Value, options
from tlint.values.signals import Raised
from tlint.values.tensors import GRADIENT_MODES, RECORDING_MODES, Tensor
from tlint.values.trees import leaves
from tlint.vocabulary.transform_table import TRANSFORMS

from .made_up import Arguments, Variant, Wrapped, is_called
from .state import keeping_variants

_MOST_TRIED_ALONE = 4
#: After this many, the other variants are built in their turn, so that the first has steps left for its call.
_MOST_STEPS_AHEAD = 30_000
_RAISES, _NO_RESULT = "it seems to raise with the arguments that were made up", "it returns no tensor"


def prepare_assumed(vm: Machine, start: Start, owner: Value, callee: Value) -> Callable[[list[str]], None]:
    """Make up the calls, which are the same for every transform. Return what runs them under some.

    `callee` is a function or a class in the module `owner`, or a member of the class `owner`.
    """
    site = vm.at

    def prepared(variant: Variant) -> tuple[Arguments, Value, Callable[[Wrapped], Value]]:
        vm.at, arguments = site, Arguments(vm, variant)
        target = _target(arguments, start, owner, callee)
        if not (arguments.data or arguments.integers or start.is_audited):
            arguments = Arguments(vm, variant, takes_floats=True)
            target = _target(arguments, start, owner, callee)
        return arguments, *target

    calls = [prepared(Variant())]
    offered = calls[0][0].offered
    later = [Variant(options=True)] * offered.options + [offered] * bool(offered.optionals)
    while later and vm.effort.taken < _MOST_STEPS_AHEAD:
        calls.append(prepared(later.pop(0)))

    def run(transforms: list[str]) -> None:
        keeping: dict[Variant, None] = {}

        def attempt(arguments: Arguments, target: Value, call: Callable[[Wrapped], Value]) -> str:
            vm.at = site
            vm.history.call_counts.clear()  # Only the first passes at a place are judged, and each variant has its own.
            failure = _transform(arguments, transforms, target, call)
            if transforms == ["backward"]:
                keeping.update(dict.fromkeys(keeping_variants(arguments, target)))
            return failure

        failures = [attempt(*each) for each in calls] + [attempt(*prepared(each)) for each in later]
        if failures[-1] == _RAISES and len(offered.optionals) > 1:  # Some exclude each other.
            alone = (Variant((name,), offered.options) for name in offered.optionals[:_MOST_TRIED_ALONE])
            failures += [attempt(*prepared(each)) for each in alone]
        failures += [attempt(*prepared(each)) for each in list(keeping)]
        if all(failures):
            vm.log.sites.setdefault(site, transforms[0])
            vm.log.not_checked.setdefault(site, failures[-1])

    return run


def _target(
    arguments: Arguments, start: Start, owner: Value, callee: Value
) -> tuple[Value, Callable[[Wrapped], Value]]:
    """Return what stands for the target, and what calls it."""
    vm, name = arguments.vm, start.name.rpartition(".")[2]
    if isinstance(owner, Class) and name == "__init__":
        return _constructor(arguments, owner)
    if isinstance(callee, Class) and "torch.autograd.Function" in callee.ancestry:
        return _custom_function(arguments, callee)
    if isinstance(callee, Class) and not is_called(vm, callee):
        arguments.guesses = not start.is_audited
        return _constructor(arguments, callee)
    if isinstance(owner, Class) and isinstance(callee, Descriptor) and callee.kind.endswith("method"):
        callee = vm.attribute(owner, name)
    elif isinstance(owner, Class):
        known, receiver = len(arguments.data), arguments.instance_of(owner)
        method = Method(callee, blank_instance(vm, owner) if len(arguments.data) > known else receiver({}))
        call = arguments.call_of(method)
        return method, lambda wrapped: vm.call(Method(method.function, receiver(wrapped)), call(wrapped))
    elif isinstance(callee, Class):
        callee = arguments.instance_of(callee)({})
    call = arguments.call_of(callee)
    return callee, lambda wrapped: vm.call(callee, call(wrapped))


def _custom_function(arguments: Arguments, cls: Class) -> tuple[Value, Callable[[Wrapped], Value]]:
    """`apply` takes what `forward` does, but for the context."""
    vm = arguments.vm
    forward = vm.attribute(cls, "forward")
    takes_context = not any(each.members and each.members.lookup("setup_context") for each in cls.mro)
    call = arguments.call_of(Method(forward, NONE) if takes_context else forward)
    return forward, lambda wrapped: vm.call(vm.attribute(cls, "apply"), call(wrapped))


def _constructor(arguments: Arguments, cls: Class) -> tuple[Value, Callable[[Wrapped], Value]]:
    """Its result is what it stores. Here that is the caller's data, and no initial value of a weight."""
    vm = arguments.vm
    init = vm.member(cls, "__init__")
    if not (init and any(each.members and each.members.lookup("__init__") for each in cls.mro)):
        return cls, lambda _: NONE
    call = arguments.call_of(cls)

    def construct(wrapped: Wrapped) -> Value:
        instance = blank_instance(vm, cls)
        vm.call(Method(init, instance), call(wrapped))
        return instance

    return init, construct


def _transform(arguments: Arguments, transforms: list[str], target: Value, run: Callable[[Wrapped], Value]) -> str:
    """Return why nothing could be checked, if so."""
    vm, modes = arguments.vm, {mode for name in transforms for mode in TRANSFORMS[name].modes}
    # A tracer sees every tensor. `vmap` is given an index only where there is nothing else to map.
    is_traced = not modes.isdisjoint(RECORDING_MODES)
    takes_integers = modes.isdisjoint(GRADIENT_MODES) and (not arguments.data or is_traced)
    given = arguments.data + (arguments.integers if takes_integers else [])
    owner = target.receiver if isinstance(target, Method) else target
    if not given and not (weights_of(owner) and transforms == ["backward"]):
        return NO_TENSOR if not arguments.integers else "it takes no floating-point tensor"
    failure = ""

    def call_inside(call: Call) -> Value:
        nonlocal failure
        try:
            tensors = _tensors_in(run(dict(zip(given, call.positional, strict=False))), is_traced)
        except Raised:
            tensors, failure = [], _RAISES
        failure = failure or ("" if tensors else _NO_RESULT)
        return vm.seq("tuple", tensors)

    transformed = vm.invoke(wrapper_applying(vm, tuple(transforms)), Builtin("assumed", call_inside, target))
    vm.call(transformed, Call(given, is_assumed=True))
    if transforms == ["backward"] and module_tree.keeps_graph(owner):  # The next step meets it.
        vm.call(transformed, Call(given, is_assumed=True))
    return failure


def _tensors_in(result: Value, is_traced: bool) -> list[Value]:
    """A tracer must also get right a number that the caller goes on with, such as a count."""
    objects = (each for each in options(result) if isinstance(each, Instance))
    stored = [leaf for each in objects for value in each.attributes.values() for leaf in leaves(value)]
    numbers = [each for each in options(result) if is_traced and isinstance(each, Plain) and each.node]
    found = dict.fromkeys([*outputs_in(result), *stored])
    return [*(each for each in found if isinstance(each, Tensor | Unknown)), *numbers]
