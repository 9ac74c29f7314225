"""Reads and writes attributes."""

from __future__ import annotations

from collections import OrderedDict, deque
from types import GeneratorType

from tlint.capture import state
from tlint.machine.machine import Machine
from tlint.machine.registry import MODELS
from tlint.objects import records
from tlint.objects.dicts import mixed_in_value, update
from tlint.objects.scalars import scalar_attribute
from tlint.tensors import module_tree, presumed, tensor_attributes
from tlint.values.kinds import (
    REST,
    Builtin,
    Class,
    Const,
    Descriptor,
    Dict,
    External,
    Function,
    Instance,
    Method,
    Module,
    Plain,
    Seq,
    Slice,
    Super,
    Union,
    Unknown,
    Value,
    as_str,
    is_none,
    picked,
)
from tlint.values.paths import Why
from tlint.values.signals import Raised
from tlint.values.tensors import Tensor

from . import classes, imports

#: The classes that each kind of container stands for.
_CONTAINERS = {
    **{"list": (list, deque), "tuple": (tuple,), "set": (set,), "range": (range,)},
    **{"iterator": (GeneratorType,), "dict": (OrderedDict,)},
}


def attribute(vm: Machine, owner: Value, name: str) -> Value:
    return find_attribute(vm, owner, name) or Unknown(
        f"`.{name}`", why=Why.UNFOLLOWED if vm.premises.sees_whole_program else Why.CALLER
    )


def find_attribute(vm: Machine, owner: Value, name: str) -> Value | None:
    """Return `None` when the attribute is sure to be missing."""
    if isinstance(owner, Instance):
        return _of_instance(vm, owner, name)
    if isinstance(owner, Tensor):
        if owner.cls and owner.attributes is not None and (found := _defined(vm, owner, owner.cls, name)):
            return found
        return tensor_attributes.read(vm, owner, name)
    if isinstance(owner, External):
        return vm.declared_wrapper(owner.name, name) or imports.external_attribute(vm, owner, name)
    if isinstance(owner, Module):
        return imports.module_attribute(vm, owner, name)
    if isinstance(owner, Unknown):
        return presumed.attribute_of_unknown(vm, owner, name)
    if isinstance(owner, Union):
        found_all = [find_attribute(vm, each, name) for each in _likely_owners(owner, name)]
        return picked(vm.join(filter(None, found_all)), owner.why) if any(found_all) else None
    if isinstance(owner, Seq | Dict):
        return _of_container(vm, owner, name)
    if isinstance(owner, Const | Plain):
        return scalar_attribute(vm, owner, name)
    if isinstance(owner, Class):
        return _of_class(vm, owner, name)
    if isinstance(owner, Super):
        return _of_super(vm, owner, name)
    if isinstance(owner, Slice) and name in ("start", "stop", "step"):
        return owner.bounds[("start", "stop", "step").index(name)]
    return _of_callable(vm, owner, name)


def _likely_owners(owner: Union, name: str) -> list[Value]:
    """Where one option is a record with a field `data`, such as a packed sequence, that field is meant."""
    is_field = name == "data" and any(isinstance(each, Instance) and name in each.attributes for each in owner.options)
    return [each for each in owner.options if not (is_none(each) or (is_field and isinstance(each, Tensor)))]


def _of_container(vm: Machine, owner: Seq | Dict, name: str) -> Value | None:
    kind = owner.kind if isinstance(owner, Seq) else "dict"
    if name == "__class__":
        return External(f"builtins.{kind}")
    if (kind, name) != ("tuple", "numel") and not any(hasattr(each, name) for each in _CONTAINERS[kind]):
        return None
    if name in ("send", "__next__"):
        return Method(External("builtins.next"), owner)
    model = f"builtins.{'dict' if kind == 'dict' else 'list'}.{name}"
    return Method(External(model), owner) if model in MODELS else Unknown(f"`{kind}.{name}`")


def _defined(vm: Machine, owner: Instance | Tensor, cls: Class, name: str) -> Value | None:
    own = owner.attributes.get(name) if owner.attributes is not None else None
    if own:
        return own
    found = vm.member(cls, name)
    if isinstance(found, External):
        return vm.member(cls, name, owner)
    if found is None:
        return cls if name == "__class__" else None
    value = classes.bind(vm, found, owner, cls)
    if isinstance(found, Descriptor) and found.kind == "cached_property" and owner.attributes is not None:
        vm.write(owner.attributes, name, value)
    return value


def _of_instance(vm: Machine, owner: Instance, name: str) -> Value | None:
    if found := records.tuple_field(owner, name) or _defined(vm, owner, owner.cls, name):
        recording = vm.open_recording and vm.recording
        return state.read(vm, recording, owner, name, found) if recording else found
    if name == "_fields" and "typing.NamedTuple" in owner.cls.ancestry:
        return _of_class(vm, owner.cls, name)
    if name == "__dict__":
        is_module = module_tree.is_module(owner)
        return vm.invoke(External("torch.nn.Module.Vars"), owner) if is_module else Dict(owner.attributes)
    if (inner := owner.payload or mixed_in_value(owner)) and (found := find_attribute(vm, inner, name)):
        return found
    if REST in owner.attributes:
        return Unknown(f"`{owner.cls.name}.{name}`")
    if fallback := vm.member(owner.cls, "__getattr__", owner):
        try:
            return vm.invoke(fallback, Const(name))
        except Raised:
            return None
    return Unknown(f"`{owner.cls.name}.{name}`") if owner.cls.is_open else None


def _of_class(vm: Machine, owner: Class, name: str) -> Value | None:
    if name in ("__name__", "__qualname__"):
        return Const(owner.name.rpartition(".")[2])
    if name == "__mro__" and not owner.is_open:
        return vm.seq("tuple", [*owner.mro, External("builtins.object")])
    if name == "__members__" and "enum.Enum" in owner.ancestry:
        return vm.mapping({as_str(each.attributes["name"]): each for each in records.enum_members(vm, owner)})
    is_named_tuple = "typing.NamedTuple" in owner.ancestry
    if (name == "_fields" and is_named_tuple) or (name == "__match_args__" and not vm.member(owner, name)):
        return vm.seq("tuple", map(Const, records.field_names(owner)))
    found = vm.member(owner, name, owner)
    if not found and owner.metaclass and (found := vm.member(owner.metaclass, name)):
        return Method(found, owner) if isinstance(found, Function) else found
    if found and "enum.Enum" in owner.ancestry:
        return records.enum_attribute(vm, owner, name, found)
    return found or (Unknown(f"`{owner.name}.{name}`") if owner.is_open or name.startswith("__") else None)


def _of_super(vm: Machine, owner: Super, name: str) -> Value | None:
    receiver = owner.receiver
    cls = receiver.cls if isinstance(receiver, Instance | Tensor) else receiver
    if not isinstance(cls, Class):
        return Unknown(f"`super().{name}`")
    if name == "__call__" and cls is receiver and cls.metaclass:
        inherited = vm.member(cls.metaclass, name, after=owner.after)
        return Method(inherited or External("builtins.type.__call__"), cls)
    if found := vm.member(cls, name, None if name == "__new__" else receiver, owner.after):
        return found.function if isinstance(found, Descriptor) and name == "__new__" else found
    if isinstance(receiver, Tensor) and name != "__init__":
        return tensor_attributes.read(vm, receiver, name)
    if isinstance(receiver, Instance) and receiver.payload and (found := find_attribute(vm, receiver.payload, name)):
        return found
    if (model := f"builtins.object.{name}") in MODELS:
        return External(model) if name == "__new__" else Method(External(model), receiver)
    return Unknown(f"`super().{name}`")


def _of_callable(vm: Machine, owner: Value, name: str) -> Value | None:
    if name == "__call__":
        return owner
    if isinstance(owner, Function):
        if name in ("__name__", "__qualname__") and name not in owner.attributes:
            return Const("<lambda>" if owner.code.name == "lambda" else owner.code.name)
        return owner.attributes.get(name) or (Unknown(f"`.{name}`") if name.startswith("__") else None)
    if isinstance(owner, Method):
        return {"__self__": owner.receiver, "__func__": owner.function}.get(name) or find_attribute(
            vm, owner.function, name
        )
    if isinstance(owner, Builtin) and owner.wrapped:
        if name in ("func", "__wrapped__", "_orig_mod"):
            return owner.wrapped
        return find_attribute(vm, owner.wrapped, name)
    if isinstance(owner, Descriptor) and name == "setter":
        return Builtin("setter", lambda call: Descriptor(owner.kind, owner.function, call.at(0)))
    if isinstance(owner, Descriptor) and name == "deleter":
        return Builtin("deleter", lambda call: owner)
    return Unknown(f"`.{name}`")


def _own_storage(vm: Machine, module: Instance, name: str) -> Value | None:
    """Return the `__setattr__` of a module that may keep this attribute elsewhere, as a neuron does its memory."""
    if vm.initialising or name in module.attributes:
        return None
    getter, setter = (vm.member(module.cls, each) for each in ("__getattr__", "__setattr__"))
    return setter if isinstance(getter, Function) and isinstance(setter, Function) else None


def set_attribute(vm: Machine, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, Instance | Tensor) and owner.cls and owner.cls.members:
        found = vm.member(owner.cls, name)
        if isinstance(found, Descriptor) and found.setter:
            vm.invoke(found.setter, owner, value)
            return
        if isinstance(found, Instance) and (setter := vm.member(found.cls, "__set__", found)):
            vm.invoke(setter, owner, value)
            return
    if isinstance(owner, Instance) and isinstance(owner.payload, Dict):
        if name == "__dict__" and value is owner:  # Its entries are its attributes.
            owner.attributes = owner.payload.state
            return
        if setter := vm.member(owner.cls, "__setattr__", owner):
            vm.invoke(setter, Const(name), value)
            return
    if module_tree.is_module(owner) and (setter := _own_storage(vm, owner, name)):
        vm.invoke(setter, owner, Const(name), value)
        return
    if vm.recording and isinstance(owner, Instance):
        state.write(vm, vm.recording, owner, name, value)
    if isinstance(owner, Union):
        vm.each(owner.options, lambda each: set_attribute(vm, each, name, value))
    elif isinstance(owner, Tensor):
        tensor_attributes.write(vm, owner, name, value)
    elif module_tree.is_module(owner):
        module_tree.put(vm, owner, name, value)
    elif isinstance(owner, Instance) and name == "__dict__":
        update(vm, Dict(owner.attributes), value)
    elif isinstance(owner, Instance | Function):
        vm.write(owner.attributes, name, value)
    elif isinstance(owner, Class | Module):
        namespace = owner.members if isinstance(owner, Class) else imports.open_module(vm, owner)
        if namespace:
            namespace.lookup(name)  # Its first value must not arrive later.
            vm.write(namespace.frame.variables, name, value)
    elif isinstance(owner, Unknown):
        presumed.store_in_unknown(vm, owner, name, value)
    elif isinstance(owner, Builtin) and owner.wrapped:
        set_attribute(vm, owner.wrapped, name, value)
    elif isinstance(owner, External) and f"{owner.name}.__setattr__" in MODELS:
        vm.invoke(External(f"{owner.name}.__setattr__"), Const(name), value)
