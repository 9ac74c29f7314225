"""`torch.library.custom_op`: no transform looks into the function."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tlint.python_model.records import modelled_instance
from tlint.python_model.registry import model
from tlint.values.kinds import Builtin, Call, Unknown, Value, is_none

from . import hazards
from .boundary import describe
from .operands import derive, gather

if TYPE_CHECKING:
    from tlint.interpreter.machine import Machine

_DEFINITION = "torch.library.CustomOpDef"


@model("torch.library", "custom_op")
def _define(vm: Machine, call: Call) -> Value:
    if is_none(function := call.at(1, "fn")):
        return Builtin("custom_op", lambda vm, given: _define(vm, Call([call.at(0, "name"), given.at(0)])))
    return modelled_instance(vm, _DEFINITION, function=function)


@model(_DEFINITION, "__call__")
def _call(vm: Machine, call: Call) -> Value:
    name, arguments = describe(vm.attribute(call.at(0), "function")).strip("`"), call.values[1:]
    inputs = gather(vm, *arguments)
    if vm.stack:
        inputs = hazards.limited(vm, name, frozenset({"custom"}), arguments, inputs, name)
    result = derive(vm, inputs, name)
    return Unknown(f"the result of `{name}`", result.own_node, carried=result.carried)
