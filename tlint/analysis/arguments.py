"""Makes up the arguments of a function that nothing is known to call."""

from __future__ import annotations

from collections.abc import Mapping

from tlint.machine.instances import blank_instance, modelled_instance
from tlint.machine.machine import Machine
from tlint.syntax import ir
from tlint.tensors.module_tree import forget_modes, is_module
from tlint.tensors.operands import fresh
from tlint.tensors.presumed import annotation_names, may_be_tensor
from tlint.values.kinds import (
    REST,
    Builtin,
    Call,
    Class,
    Descriptor,
    Function,
    Instance,
    Method,
    Plain,
    Unknown,
    Value,
    is_none,
)
from tlint.values.paths import Why
from tlint.values.signals import Raised

_DEEPEST_WRAPPING = 8
_SCALARS = ("int", "bool", "str", "device", "dtype")


def signature(vm: Machine, callee: Value, depth: int = _DEEPEST_WRAPPING) -> tuple[Function | None, list[ir.Parameter]]:
    """Return the function behind a callable, and the parameters that a caller still has to fill."""
    inner: Value | None = None
    taken, named = 0, frozenset[str]()
    if isinstance(callee, Function):
        takes_anything = all(each.kind in ("*", "**") for each in callee.code.parameters[1:]) and any(
            each.kind == "*" for each in callee.code.parameters
        )
        inner = callee.attributes.get("__wrapped__") if takes_anything else None
        if inner is None:
            return callee, callee.code.parameters
    elif isinstance(callee, Method | Descriptor):
        inner, taken = callee.function, int(isinstance(callee, Method))
        if isinstance(callee, Method) and is_module(callee.receiver) and not isinstance(inner, Function | Builtin):
            inner, taken = callee.receiver, 0
    elif isinstance(callee, Builtin):
        inner, taken, named = callee.wrapped, callee.bound, callee.bound_keywords
    elif isinstance(callee, Instance):
        inner, taken = vm.member(callee.cls, "forward" if is_module(callee) else "__call__"), 1
    elif isinstance(callee, Class):
        inner, taken = vm.member(callee, "__init__"), 1
    function, parameters = signature(vm, inner, depth - 1) if inner and depth else (None, [])
    positional = [each for each in parameters if each.kind == "positional"][:taken]
    return function, [each for each in parameters if each not in positional and each.name not in named]


def assumed_call(vm: Machine, callee: Value, *, trusts_defaults: bool = True, builds: bool = True) -> Call:
    """Return arguments that say no more than the signature does."""
    function, parameters = signature(vm, callee)
    call = Call(is_assumed=True)
    least = _arity(callee)
    if function is None:
        call.positional = [Unknown("an argument", why=Why.CALLER) for _ in range(max(least, 1))]
        if isinstance(callee, Class):
            call.positional, call.more_keywords = [], Unknown("an argument", why=Why.CALLER)
        return call
    is_transformed = isinstance(callee, Builtin) and callee in vm.uncalled
    for parameter in parameters:
        value = argument_for(vm, function, parameter, builds=builds)
        annotation, default = parameter.annotation, function.defaults.get(parameter.name)
        if is_transformed and isinstance(value, Unknown) and annotation and not may_be_tensor(annotation):
            value = modelled_instance(vm, "typing.Any")  # It may hold tensors, but it is none.
        if parameter.kind == "*":
            call.more = value
        elif parameter.kind == "positional" and not call.keywords and (not default or len(call.positional) < least):
            call.positional.append(value)
        elif parameter.kind != "**" and (
            not default or not trusts_defaults or (is_none(default) and not is_transformed)
        ):
            call.keywords[parameter.name] = value
        elif default:
            vm.log.took_default = True
    return call


def default_call(vm: Machine, callee: Value) -> Call:
    """Return arguments for the parameters that have no default, and for no other."""
    call = assumed_call(vm, callee, builds=False)
    function, _ = signature(vm, callee)
    call.keywords = {
        name: each for name, each in call.keywords.items() if not function or name not in function.defaults
    }
    return call


def _arity(callee: Value) -> int:
    return max(callee.arity, _arity(callee.wrapped)) if isinstance(callee, Builtin) and callee.wrapped else 0


def argument_for(
    vm: Machine, function: Function, parameter: ir.Parameter, *, builds: bool, takes_floats: bool = True
) -> Value:
    unknown = Unknown(f"the parameter `{parameter.name}`", why=Why.CALLER)
    annotation = parameter.annotation
    if not annotation or parameter.default:
        return unknown
    if builds and isinstance(annotation, ir.Name) and not may_be_tensor(annotation):
        cls = function.closure.lookup(annotation.name)
        if isinstance(cls, Class) and cls.code and vm.is_own(cls.code.at) and "torch.nn.Module" in cls.ancestry:
            return assumed_instance(vm, cls)
    # Where nothing is called a tensor, the floats are what a transform would be given.
    annotations = [each.annotation for each in function.code.parameters if each.annotation]
    has_tensors = any("Tensor" in annotation_names(each) for each in annotations)
    return _by_annotation(
        vm, annotation, unknown, (*_SCALARS, "float") if has_tensors or not takes_floats else _SCALARS
    )


def _by_annotation(vm: Machine, annotation: ir.Expr, unknown: Unknown, scalars: tuple[str, ...]) -> Value:
    names = annotation_names(annotation)
    if names == ["Tensor"]:
        return fresh(vm)
    if kind := next((name for name in scalars if name in names), None):
        return Plain(kind) if len(names) == 1 or kind in ("int", "float") else unknown
    inner = annotation.index if isinstance(annotation, ir.Subscript) else None
    parts = inner.items if isinstance(inner, ir.Display) else [inner] if inner else []
    items = [_by_annotation(vm, each, unknown, scalars) for each in parts if not isinstance(each, ir.Constant)]
    container = names[0].lower() if len(names) == 1 else ""
    if container in ("dict", "mapping"):
        return vm.mapping({REST: items[-1] if len(items) == 2 else unknown})
    if container in ("list", "tuple", "sequence"):
        item = items[0] if items and all(isinstance(each, Plain) for each in items) else unknown
        return vm.seq("tuple" if container == "tuple" else "list", (), item)
    return unknown


def assumed_instance(vm: Machine, cls: Class, *, trusts_defaults: bool = True) -> Value:
    """Build an object whose owner may since have called `eval()` on it, or run it."""
    instance = blank_instance(vm, cls)
    if init := vm.member(cls, "__init__", instance):
        try:
            with vm.setting(initialising=True):
                vm.call(init, assumed_call(vm, cls, trusts_defaults=trusts_defaults, builds=False))
        except Raised:
            pass  # The made-up arguments do not suit it. What it has set so far still holds.
    for value in [instance, *instance.attributes.values()]:
        if is_module(value):
            forget_modes(vm, value)
    return instance


def built(vm: Machine, cls: Class, options: Mapping[str, Value] | None = None) -> Instance:
    """Build an object with these options, and else its defaults."""
    instance = blank_instance(vm, cls)
    if init := vm.member(cls, "__init__", instance):
        try:
            with vm.setting(initialising=True):
                call = default_call(vm, cls)
                call.keywords.update(options or {})
                vm.call(init, call)
        except Raised:
            vm.unchecked(f"`{cls.name}` seems not to be built by its defaults alone")
    return instance
