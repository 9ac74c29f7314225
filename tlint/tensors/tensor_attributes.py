"""A tensor's attributes, and the methods that only tell of its metadata."""

from __future__ import annotations

import math
from dataclasses import replace

from tlint.gradients import freezes, inference, non_leaves, reach, steps
from tlint.gradients.certain import is_real_leaf, leads_to
from tlint.machine.machine import Machine
from tlint.machine.registry import find_model, model, returns
from tlint.torch_facts.tables import is_tensor_attribute
from tlint.values.graph import Silence
from tlint.values.kinds import (
    FALSE,
    NONE,
    Call,
    Const,
    External,
    Method,
    Plain,
    Unknown,
    Value,
    as_flag,
    as_str,
    from_fact,
    is_none,
)
from tlint.values.paths import Arm, Why
from tlint.values.tensors import AUTOGRAD, WRITTEN, DataAlias, Tensor
from tlint.values.trees import tensors_in
from tlint.vocabulary.events import DataRead
from tlint.vocabulary.transforms import Fact, Mode

from . import presumed, traced_sizes, unknown_lengths, writes
from .operands import concerned, cut, derive, detached, fresh, gather, make_leaf, operand, view_of

DEVICE = Plain("device", hint="device")
CPU = Plain("device", hint="device")
_METADATA = frozenset({"shape", "size", "ndim", "dim", "dtype", "device", "numel", "is_cuda", "type", "ndimension"})
_RARE_KINDS = ("is_sparse", "is_sparse_csr", "is_nested", "is_quantized", "is_mkldnn", "is_mps", "is_xla", "is_meta")


def read(vm: Machine, tensor: Tensor, name: str) -> Value | None:
    if tensor.presumed and (found := presumed.attribute_of_container(vm, tensor, name)):
        return found
    if tensor.attributes and name in tensor.attributes:
        return tensor.attributes[name]
    if tensor.alias and name in _METADATA and tensor.alias.statement is vm.statement:
        _only_metadata_used(vm, tensor.alias)
    match name:
        case "data":
            return _data(vm, tensor)
        case "shape":
            return shape_value(vm, tensor)
        case "ndim":
            return traced_sizes.any_size(vm, tensor) if tensor.ndim is None else Const(tensor.ndim)
        case "dtype":
            return Plain("dtype", hint=tensor.dtype)
        case "layout":
            return External("torch.strided")
        case "device":
            return DEVICE
        case "T" | "mT" | "H" | "mH" | "real" | "imag":
            shape = tensor.shape if name in ("real", "imag") else tensor.shape and (None,) * len(tensor.shape)
            return view_of(vm, tensor, tensor.shape and tensor.shape[::-1] if name == "T" else shape, is_part=True)
        case "requires_grad":
            fact, arm = _requires_grad(vm, tensor), Arm((tensor.own_node or tensor, name), True)
            if fact is None and AUTOGRAD in tensor.carried and not vm.stack:
                # It has the gradient of one arm of a join, which it would take along where the answer is no.
                return Plain("bool", why=Why.MODE, true_on=arm)
            return from_fact(fact, true_on=arm)
        case "grad_fn" if _requires_grad(vm, tensor) is False:
            return NONE
        case "grad":
            return _gradient(vm, tensor)
        case "__class__":
            return tensor.cls or External("torch.Tensor")
    if name in _RARE_KINDS:
        return FALSE
    if find_model(method := f"torch.Tensor.{name}") and (is_tensor_attribute(name) or name == "materialize"):
        return Method(External(method), tensor)
    if name.startswith("is_") and is_tensor_attribute(name):
        return Plain("bool")
    return Unknown(f"`Tensor.{name}`") if is_tensor_attribute(name) or not tensor.certain else None


def _gradient(vm: Machine, tensor: Tensor) -> Value:
    gradient = fresh(vm, tensor.shape, tensor.dtype)
    steps.handled(vm, tensor.leaf, gradient)
    if tensor.leaf:
        reach.gradient_read(vm, tensor.leaf)
    elif non_leaves.gradient_read(vm, tensor):
        return NONE
    return vm.join([gradient, NONE])


def _requires_grad(vm: Machine, tensor: Tensor) -> Fact:
    running = tensor.carried.intersection(vm.stack)
    if any(level.mode is Mode.REVERSE for level in running):
        return True
    if tensor.certain and AUTOGRAD not in tensor.carried and any(level.mode is Mode.FORWARD for level in running):
        return False  # Forward mode records nothing.
    if tensor in vm.learning.frozen and AUTOGRAD not in tensor.carried and vm.premises.sees_whole_program:
        return None if vm.stack else False
    if tensor.leaf and tensor.leaf.is_presumed:
        return None
    node = tensor.own_node  # One that is a choice may have made it so on one arm only.
    is_sure = AUTOGRAD in tensor.carried and not (node and node.choice and not leads_to(vm, [node], is_real_leaf))
    return (is_sure and not vm.stack) or None


def shape_value(vm: Machine, tensor: Tensor) -> Value:
    if tensor.shape is not None:
        return vm.seq("tuple", (traced_sizes.size_along(vm, tensor, axis) for axis in range(len(tensor.shape))))
    first = unknown_lengths.length(tensor) if tensor.length_hidden_from else traced_sizes.size_along(vm, tensor, 0)
    is_special = isinstance(first, Plain) and (first.hint or first.varies)
    return vm.seq("tuple", [first] if is_special else (), traced_sizes.any_size(vm, tensor))


def _data(vm: Machine, tensor: Tensor) -> Tensor:
    inputs, result = gather(vm, tensor), detached(vm, tensor)
    event = DataRead(stack=vm.stack, op=".data", value=operand(vm, tensor), inference=vm.inference)
    occurrence = vm.emit(event, concerned(vm, inputs.carried))
    if tensor.presumed:
        tensor.presumed.occurrences.append(occurrence)
    if vm.initialising and not vm.stack:
        occurrence.concerns = frozenset()
    result.own_node = cut(vm, inputs, occurrence, op="alias") if inputs.nodes else None
    result.alias = DataAlias(tensor.alias.original if tensor.alias else tensor, occurrence, vm.statement)
    return result


def _only_metadata_used(vm: Machine, alias: DataAlias) -> None:
    if not alias.read.silence and isinstance(alias.read.event, DataRead):
        alias.read.silence = Silence.VOID
        with vm.setting(at=alias.read.at):
            occurrence = vm.emit(replace(alias.read.event, uses_values=False))
        if alias.original.presumed:
            alias.original.presumed.occurrences.append(occurrence)


def write(vm: Machine, tensor: Tensor, name: str, value: Value) -> None:
    if tensor.presumed and presumed.attribute_of_container(vm, tensor, name):
        return
    freezes.note_store(vm, tensor, name, value)
    if name == "data":
        writes.write_data(vm, tensor, [value], ".data =")
    elif name == "requires_grad":
        set_requires_grad(vm, tensor, as_flag(value))
    elif name == "grad":
        steps.handled(vm, tensor.leaf)
        vm.history.given_gradients.add(tensor.own_node)
        if tensor.leaf and not is_none(value):
            vm.heap.set(tensor.leaf, has_gradient=True)
    else:
        if tensor.attributes is None:
            tensor.attributes = vm.heap.new_store(tensor.state.stack)
            tensor.attributes.born = tensor.state.born
        vm.write(tensor.attributes, name, value)


def set_requires_grad(vm: Machine, tensor: Tensor, wanted: bool | None) -> None:
    if wanted or (wanted is None and (tensor.leaf or tensor in vm.learning.frozen)):
        if wanted:
            inference.note_use(vm, tensor, "requires_grad", "requires_grad")
        if tensor.leaf and tensor in vm.learning.frozen:  # It may still be frozen on one arm of a join.
            set_requires_grad(vm, tensor, False)
        make_leaf(vm, tensor, leaf=vm.learning.frozen.get(tensor))
        if tensor.leaf and tensor.leaf.is_presumed != (wanted is None):
            # It may train or not, like the weights of an unknown callable.
            vm.heap.set(tensor.leaf, is_presumed=wanted is None)
    elif tensor.leaf:
        if tensor.role:
            vm.learning.frozen[tensor] = tensor.leaf
        vm.heap.set(tensor, own_levels=tensor.own_levels - {AUTOGRAD}, leaf=None, own_node=None)


def receiver(vm: Machine, call: Call) -> Tensor:
    found = tensors_in(presumed.as_tensor(vm, call.at(0, "input")))
    return found[0] if found else Tensor(vm.new_store(), [], own_certain=False)


@model("torch.Tensor", "size")
def _size(vm: Machine, call: Call) -> Value:
    shape, dim = shape_value(vm, receiver(vm, call)), call.get(1, "dim")
    return vm.item(shape, dim) if dim else shape


@model("torch.Tensor", "dim ndimension")
def _dim(vm: Machine, call: Call) -> Value:
    return vm.attribute(receiver(vm, call), "ndim")


@model("torch.Tensor", "numel nelement")
@model("torch", "numel")
def _numel(vm: Machine, call: Call) -> Value:
    tensor = receiver(vm, call)
    if tensor.shape is None or None in tensor.shape:
        return unknown_lengths.length(tensor)
    return traced_sizes.as_value(math.prod(size or 0 for size in tensor.shape))


@model("torch.Tensor", "is_floating_point")
@model("torch", "is_floating_point")
def _is_floating_point(vm: Machine, call: Call) -> Value:
    dtype = receiver(vm, call).dtype
    return from_fact(dtype == "float" if dtype else None)


@model("torch.Tensor", "detach")
@model("torch", "detach")
def _detach(vm: Machine, call: Call) -> Value:
    tensor = receiver(vm, call)
    result = detached(vm, tensor)
    result.cls, result.attributes = tensor.cls, tensor.attributes
    return result


@model("torch.Tensor", "detach_")
def _detach_in_place(vm: Machine, call: Call) -> Value:
    tensor = receiver(vm, call)
    steps.note_unknown_attribute(vm, "detach_")  # The receiver may stand for several tensors.
    stopped = derive(vm, gather(vm, tensor), "detach", is_flat=True)
    vm.heap.set(tensor, own_levels=stopped.own_levels, own_node=stopped.own_node, leaf=None)
    vm.heap.write(tensor.state, WRITTEN, None)
    return tensor


@model("torch", "device")
def _device(vm: Machine, call: Call) -> Value:
    return CPU if as_str(call.get(0)) == "cpu" else DEVICE


returns("torch.Tensor", "is_contiguous is_complex", Plain("bool"))
returns("torch.Tensor", "element_size get_device", Plain("int"))
