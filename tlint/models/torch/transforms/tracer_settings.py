"""What a program tells its tracers besides the call: Dynamo's settings, and the functions not to look into."""

from __future__ import annotations

import re
from dataclasses import replace

from tlint.machine.machine import Machine
from tlint.machine.registry import builtin, model
from tlint.program.modules import Source
from tlint.syntax import ir
from tlint.syntax.remembering import remembered
from tlint.tensors.operands import gather
from tlint.values.kinds import (
    NEUTRAL,
    NONE,
    Body,
    Builtin,
    Call,
    Class,
    Dict,
    External,
    Manager,
    Value,
    as_flag,
    as_str,
    is_none,
)
from tlint.values.tensors import Tensor
from tlint.vocabulary.capture_events import Untraceable
from tlint.vocabulary.transforms import Mode

_SETTINGS = {
    "scalars": "capture_scalar_outputs",
    "shapes": "capture_dynamic_output_shape_ops",
    "logging": "reorderable_logging_functions|ignore_logger_methods|ignore_logging_functions",
    "recurrent": "allow_rnn",
    "autograd": "trace_autograd_ops",
    "integers": "allow_unspec_int_on_nn_module",
    "limit": "recompile_limit|cache_size_limit",
}
_SETTING = re.compile(
    "|".join(rf"(?P<{name}>{words})(?!\W+(?:False|0)\b)" for name, words in _SETTINGS.items()), re.IGNORECASE
)
_WRAPPED_NAME = re.compile(r"^(?:\w+\.)*wrap\(['\"]?(\w+)['\"]?\)", re.MULTILINE)


@remembered
def _settings_in(source: Source) -> frozenset[str]:
    lines = (line.partition("#")[0] for line in source.lines if "_" in line) if "dynamo" in source.text.lower() else ()
    return frozenset(found.lastgroup or "" for line in lines for found in _SETTING.finditer(line))


def dynamo_settings(vm: Machine) -> frozenset[str]:
    """Return what any open file of the project sets. It may do so by assignment, `patch` or the environment, and
    often in code that this run does not pass through."""
    paths = (path for path in vm.modules if path in vm.finder.program.own)
    return frozenset().union(*(_settings_in(vm.finder.searched(path)) for path in paths))


def runs_eagerly(vm: Machine) -> bool:
    return not vm.dynamo.isdisjoint(("eager", "disable"))


def _switch(vm: Machine, name: str, is_on: bool | None) -> None:
    vm.heap.set(vm, dynamo=vm.dynamo | {name} if is_on else vm.dynamo - {name})


def _scope(vm: Machine, name: str, is_on: bool | None) -> Manager:
    def around(body: Body) -> Value:
        was_on = name in vm.dynamo
        _switch(vm, name, is_on)
        try:
            return body(NONE)
        finally:
            _switch(vm, name, was_on)

    return Manager(around)


@model("torch.compiler", "set_stance")
@model("torch._dynamo", "set_stance")
def _set_stance(vm: Machine, call: Call) -> Value:
    """As a statement of its own, or assigned, it lasts. Else it is a context manager or a decorator."""
    is_eager = as_str(call.get(0, "stance")) == "force_eager"
    if isinstance(vm.statement, ir.Evaluate | ir.Assign) and vm.statement.value.at is vm.at:
        _switch(vm, "eager", is_eager)
    return _scope(vm, "eager", is_eager)


@model("torch._dynamo", "error_on_graph_break")
def _error_on_graph_break(vm: Machine, call: Call) -> Value:
    return _scope(vm, "errors", as_flag(call.get(0, "error_on_graph_break")))


@model("torch._dynamo.config", "__setattr__")
def _configure(vm: Machine, call: Call) -> Value:
    if as_str(call.at(0)) == "disable":
        _switch(vm, "disable", as_flag(call.at(1)))
    return NONE


@model("torch._dynamo.config", "patch")
def _patch_config(vm: Machine, call: Call) -> Value:
    first = call.at(0)
    changes = first.state if isinstance(first, Dict) else {as_str(first): call.at(1)}
    value = call.keywords.get("disable") or changes.get("disable")
    return _scope(vm, "disable", as_flag(value)) if value else NEUTRAL


def hide_wrapped_names(vm: Machine) -> None:
    """Apply each `fx.wrap("name")`, which torch allows at the top of a module only."""
    for module in list(vm.modules.values()):
        namespace = module.namespace
        if namespace and "fx" in namespace.source.text:
            for name in _WRAPPED_NAME.findall(namespace.source.text):
                if function := namespace.lookup(name) or builtin(name):
                    namespace.frame.variables[name] = _hidden_from(vm, Call([function]), Mode.FX)


def _hidden_from(vm: Machine, call: Call, mode: Mode, *, breaks: bool = False) -> Value:
    """Return a function that the levels of this mode do not look into."""
    function = call.get(0, "fn") or call.get(None, "obj")
    if function is None or is_none(function):
        return External(call.name)

    def run(given: Call) -> Value:
        if breaks:
            _ask_for_break(vm, replace(given, name="a disabled function"))
        outer = gather(vm, *given.values).carried
        with vm.setting(stack=tuple(level for level in vm.stack if level.mode is not mode)):
            result = vm.call(function, given)
        hidden = frozenset(level for level in outer if level.mode is mode)
        return vm.map_leaves(
            result,
            lambda leaf: replace(leaf, own_levels=leaf.own_levels | hidden) if isinstance(leaf, Tensor) else leaf,
        )

    return function if isinstance(function, Class) else Builtin("hidden", run, function)


@model("torch._dynamo", "graph_break")
def _ask_for_break(vm: Machine, call: Call) -> Value:
    if vm.stack:
        vm.emit(Untraceable(stack=vm.stack, op=call.name, kind="request", refused_by=frozenset({"fullgraph"})))
    return NONE


@model("torch.compiler", "disable allow_in_graph assume_constant_result")
@model("torch._dynamo", "disable allow_in_graph assume_constant_result nonstrict_trace")
def _uncompiled(vm: Machine, call: Call) -> Value:
    return _hidden_from(vm, call, Mode.COMPILE, breaks=call.member == "disable")


@model("torch.jit", "script script_if_tracing _script_if_tracing")
def _scripted(vm: Machine, call: Call) -> Value:
    return _hidden_from(vm, call, Mode.TRACE)


@model("torch.fx", "wrap")
def _leaf_function(vm: Machine, call: Call) -> Value:
    return call.at(0) if as_str(call.get(0)) else _hidden_from(vm, call, Mode.FX)
