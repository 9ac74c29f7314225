"""Strings, numbers and the conversions to them."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from tlint.torch_model import escapes
from tlint.torch_model.operators import unary_operator
from tlint.values.flow import flat
from tlint.values.kinds import (
    NONE,
    Call,
    Const,
    External,
    Instance,
    Method,
    Plain,
    Seq,
    Union,
    Unknown,
    Value,
    as_str,
    from_fact,
    is_none,
    is_opaque,
)
from tlint.values.tensors import Tensor
from tlint.values.trees import leaves, node_of

from .registry import Model, family, model

if TYPE_CHECKING:
    from tlint.interpreter.machine import Machine

_DEVICE_TYPE = Plain("str", hint="device")
_NOT_CONSTANT = object()
_LONGEST_TEXT = 1000


def scalar_attribute(vm: Machine, owner: Const | Plain, name: str) -> Value | None:
    if isinstance(owner, Const) and not hasattr(owner.value, name):
        return None
    if isinstance(owner.value, str) if isinstance(owner, Const) else owner.kind == "str":
        return Method(External(f"builtins.str.{name}"), owner) if hasattr(str, name) else None
    if isinstance(owner, Const):
        return Unknown(f"`.{name}`")
    if owner.kind == "array" and name in ("shape", "ndim", "size"):
        return vm.seq("tuple", (), Plain("int")) if name == "shape" else Plain("int")
    if owner.kind == "generator":
        return External(f"{'random' if owner.hint == 'random' else 'numpy.random'}.{name}")
    if owner.kind == "array":
        return owner
    if owner.kind == "dtype" and name == "is_floating_point":
        return from_fact(owner.hint == "float" if owner.hint else None)
    if owner.kind == "device" and name == "type":
        return _DEVICE_TYPE
    return Unknown(f"`.{name}`", owner.node) if owner.kind in ("dtype", "device") or hasattr(0.0, name) else None


def constant_of(value: Value) -> object:
    if isinstance(value, Seq) and not value.items.rest:
        parts = tuple(map(constant_of, value.items.known))
        return _NOT_CONSTANT if _NOT_CONSTANT in parts else parts
    return value.value if isinstance(value, Const) else _NOT_CONSTANT


def fold(vm: Machine, function: object, call: Call) -> Value | None:
    """Apply one of Python's own pure functions to constants. Nothing of the user's is run."""
    arguments = [constant_of(each) for each in call.positional]
    if call.keywords or call.more or _NOT_CONSTANT in arguments or not callable(function):
        return None
    if any(isinstance(each, int) and abs(each) > _LONGEST_TEXT for each in arguments):
        return None
    try:
        result = function(*arguments)
    except (TypeError, ValueError, ArithmeticError, LookupError):
        return None
    if isinstance(result, list | tuple):
        return vm.seq(type(result).__name__, map(Const, result))
    return None if isinstance(result, str) and len(result) > _LONGEST_TEXT else Const(result)


def _string_method(vm: Machine, call: Call) -> Value:
    name, text = call.member, as_str(call.at(0))
    if name in ("format", "__mod__"):
        has_spec = name == "__mod__" or ":" in (text or "")
        for each in call.values[1:]:
            for leaf in leaves(each):
                escapes.format_value(vm, leaf, has_spec=has_spec and "%s" not in (text or ""))
        if text is None or ":" in text or "." in text.partition("{")[2].partition("}")[0] or name == "__mod__":
            return Plain("str")
    if folded := fold(vm, getattr(str, name), call):
        return folded
    if name in ("split", "rsplit", "splitlines", "partition", "rpartition"):
        return vm.seq("list", (), Plain("str"))
    is_test = name.startswith("is") or name.endswith("with")
    return Plain("bool" if is_test else "int" if name in ("find", "index", "count") else "str")


@family("builtins.str")
def _find_string_method(name: str) -> Model | None:
    return _string_method if hasattr(str, name.rpartition(".")[2]) else None


@model("builtins", "str repr format")
def _to_text(vm: Machine, call: Call) -> Value:
    value = call.at(0, default=Const(""))
    if isinstance(value, Plain) and value.kind == "device":
        return _DEVICE_TYPE
    if call.member == "format":
        return escapes.format_value(vm, value, has_spec=bool(call.get(1)))
    return (isinstance(value, Const) and fold(vm, getattr(builtins, call.member), call)) or Plain("str")


@model("builtins", "print")
def _print(vm: Machine, call: Call) -> Value:
    escapes.print_values(vm, call.positional)
    return NONE


@model("builtins", "bool")
def _to_bool(vm: Machine, call: Call) -> Value:
    return from_fact(vm.truth(call.at(0)), call.at(0))


@model("builtins", "float int complex round")
@model("operator", "index")
def _to_number(vm: Machine, call: Call) -> Value:
    value = call.at(0, default=Const(0))
    if isinstance(value, Union):
        return vm.join(_to_number(vm, call.with_positional([each])) for each in value.options if not is_none(each))
    if folded := fold(vm, getattr(builtins, call.member, int), call):
        return folded
    if isinstance(value, Instance) and (method := vm.member(value.cls, f"__{call.member}__", value)):
        return vm.invoke(method)
    is_smooth = call.member in ("float", "complex")
    if isinstance(value, Tensor):
        return escapes.escape(vm, value, "float" if is_smooth else "int", f"{call.member}()")
    kind = "float" if is_smooth or len(call.positional) > 1 else "int"
    node = node_of(value)
    carried = value.carried if isinstance(value, Plain) else frozenset()
    return Plain(kind, node if is_smooth else flat(node), carried, "opaque" if is_opaque(value) else None)


@model("builtins", "abs")
def _abs(vm: Machine, call: Call) -> Value:
    value = call.at(0)
    return unary_operator(vm, "abs", value) if isinstance(value, Tensor) else fold(vm, abs, call) or value


@model("builtins", "pow")
def _power(vm: Machine, call: Call) -> Value:
    return vm.binary("pow", call.at(0), call.at(1))


@model("builtins", "divmod")
def _divmod(vm: Machine, call: Call) -> Value:
    return vm.pair(vm.binary("floordiv", call.at(0), call.at(1)), vm.binary("mod", call.at(0), call.at(1)))
