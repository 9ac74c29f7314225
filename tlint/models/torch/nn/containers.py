"""The modules that hold other modules: `Sequential`, `ModuleList`, `ModuleDict` and their kin."""

from __future__ import annotations

from tlint.machine.instances import modelled_instance
from tlint.machine.machine import Machine
from tlint.machine.registry import CLOSED_CLASSES, model
from tlint.objects import dicts, sequences
from tlint.objects.comparison import contains
from tlint.objects.copies import deep_copy
from tlint.objects.sequences import map_items
from tlint.tensors import module_tree
from tlint.tensors.module_tree import CONTENT
from tlint.values.kinds import (
    NONE,
    REST,
    TRUE,
    Call,
    Dict,
    External,
    Items,
    Seq,
    Slice,
    Union,
    Value,
    from_fact,
    is_none,
    options,
    unwrapped,
)
from tlint.values.tensors import Tensor

from .layers import build
from .modules import MODULE, initialise, self_of

_LISTS = ("Sequential", "ModuleList", "ParameterList")
_DICTS = ("ModuleDict", "ParameterDict")


def _methods(classes: tuple[str, ...], names: str) -> str:
    return " ".join(f"{cls}.{name}" for cls in classes for name in names.split())


def _content(vm: Machine, call: Call) -> Seq | Dict:
    module = self_of(vm, call)
    if not isinstance(content := module.attributes.get(CONTENT), Seq | Dict):
        content = vm.mapping({}) if call.name.split(".")[2] in _DICTS else vm.seq("list", ())
        vm.write(module.attributes, CONTENT, content)
    return content


def _listed(vm: Machine, call: Call) -> Seq | Dict:
    """Return the content, with the modules that were added by name."""
    content, module = _content(vm, call), self_of(vm, call)
    named = [each for name, each in module.attributes.items() if isinstance(name, str) and _is_layer(each)]
    if isinstance(content, Dict) or not named:
        return content
    return vm.seq("list", sequences.concatenate(vm, content.items, Items(tuple(named))))


def _is_layer(value: Value) -> bool:
    return any(map(module_tree.is_module, options(value)))


@model("torch.nn", _methods(_LISTS + _DICTS, "__init__"))
def _initialise(vm: Machine, call: Call) -> Value:
    initialise(vm, call)
    content, first = _content(vm, call), call.get(1) or next(iter(call.keywords.values()), None)
    if isinstance(content, Dict):
        if first and not is_none(first):
            dicts.update(vm, content, first)
    elif first and isinstance(named := unwrapped(first), Dict):
        if REST in named.state:  # Their order is not known.
            sequences.extend(vm, content, vm.seq("list", (), vm.join(named.state.values())))
        else:
            for key, value in named.state.items():
                vm.write(self_of(vm, call).attributes, key if isinstance(key, str) else module_tree.OTHERS, value)
    elif ".Sequential." in call.name:
        sequences.extend(vm, content, vm.seq("list", call.positional[1:], call.more))
    elif first and not is_none(first):
        sequences.extend(vm, content, first)
    _make_parameters(vm, call, content)
    return NONE


def _make_parameters(vm: Machine, call: Call, content: Seq | Dict) -> None:
    """A container of parameters wraps the plain tensors that it is given."""

    def wrap(value: Value) -> Value:
        is_plain = isinstance(value, Tensor) and not value.role and not value.carried
        return vm.invoke(External("torch.nn.Parameter"), value) if is_plain else value

    if ".Parameter" in call.name:
        for key, value in list(content.state.items()):
            vm.heap.write(content.state, key, map_items(value, wrap) if isinstance(value, Items) else wrap(value))


@model("torch.nn", "Sequential.forward")
def _forward(vm: Machine, call: Call) -> Value:
    value = call.at(1, "input")
    layers = vm.iterate(_listed(vm, call))
    for layer in layers.known:
        value = vm.invoke(layer, value)
    if isinstance(layers.rest, Union):  # Their order is not known, so none is sure to be the first or the last.
        return _unshared(vm, vm.invoke(layers.rest, _unshared(vm, value)))
    return vm.invoke(layers.rest, value) if layers.rest else value


def _unshared(vm: Machine, value: Value) -> Value:
    return vm.invoke(vm.attribute(value, "clone")) if isinstance(value, Tensor) else value


@model("torch.nn", _methods(_LISTS + _DICTS, "__getitem__"))
def _getitem(vm: Machine, call: Call) -> Value:
    part = vm.item(_listed(vm, call), call.at(1))
    if not isinstance(call.at(1), Slice):
        return part
    module = modelled_instance(vm, call.name.rpartition(".")[0], training=TRUE)
    module.attributes[CONTENT] = part
    return module


@model("torch.nn", _methods(_LISTS + _DICTS, "__setitem__"))
def _setitem(vm: Machine, call: Call) -> Value:
    vm.set_item(_content(vm, call), call.at(1), call.at(2))
    _make_parameters(vm, call, _content(vm, call))
    return NONE


@model("torch.nn", _methods(_LISTS + _DICTS, "__iter__ __len__"))
def _measure(vm: Machine, call: Call) -> Value:
    return vm.invoke(External(f"builtins.{call.member.strip('_')}"), _listed(vm, call))


@model("torch.nn", _methods(_DICTS, "__contains__"))
def _contains(vm: Machine, call: Call) -> Value:
    return from_fact(contains(vm, _content(vm, call), call.at(1)))


@model("torch.nn", _methods(_LISTS, "append extend insert pop __iadd__"))
@model("torch.nn", _methods(_DICTS, "keys values items update get pop"))
def _delegate(vm: Machine, call: Call) -> Value:
    name = call.member.replace("__iadd__", "extend")
    result = vm.call(
        vm.attribute(_content(vm, call), name), Call([*call.positional[1:], *call.keywords.values()], more=call.more)
    )
    if name in ("append", "extend", "update"):
        _make_parameters(vm, call, _content(vm, call))
    return call.at(0) if name in ("append", "extend") else result


@model("torch.nn", _methods(("TransformerEncoder", "TransformerDecoder"), "__init__"))
def _stack_layers(vm: Machine, call: Call) -> Value:
    initialise(vm, call)
    layer = call.get(1, "encoder_layer") or call.at(1, "decoder_layer")
    layers = modelled_instance(vm, "torch.nn.ModuleList", training=TRUE)
    layers.attributes[CONTENT] = vm.seq("list", (), deep_copy(vm, layer))
    vm.write(self_of(vm, call).attributes, "layers", layers)
    return NONE


@model("torch.nn", _methods(("TransformerEncoder", "TransformerDecoder"), "forward"))
def _run_layers(vm: Machine, call: Call) -> Value:
    layer = vm.join(vm.iterate(vm.attribute(call.at(0), "layers")).all)
    return vm.call(layer, call.with_positional(call.positional[1:]))


@model("torch.nn", _methods(("DataParallel", "DistributedDataParallel"), "__init__"))
def _wrap(vm: Machine, call: Call) -> Value:
    initialise(vm, call)
    vm.write(self_of(vm, call).attributes, "module", call.at(1, "module"))
    return NONE


@model("torch.nn", _methods(("DataParallel", "DistributedDataParallel"), "forward"))
def _run_wrapped(vm: Machine, call: Call) -> Value:
    return vm.call(vm.attribute(call.at(0), "module"), call.with_positional(call.positional[1:]))


model("torch.nn", "DistributedDataParallel")(build)
CLOSED_CLASSES.update({f"torch.nn.{name}": (MODULE,) for name in _LISTS + _DICTS})
