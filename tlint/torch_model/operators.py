"""Applies a row of the operator table: its events, its result, and what it saves."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING

from tlint.python_model.records import modelled_instance
from tlint.python_model.registry import Model, family, model
from tlint.torch_facts.rows import RESULT, Operator
from tlint.torch_facts.tables import operator
from tlint.values.flow import Node, Passage, PossibleAlias
from tlint.values.kinds import (
    Call,
    Const,
    External,
    Instance,
    Plain,
    Seq,
    Unknown,
    Value,
    as_flag,
    as_int,
    as_str,
    is_none,
)
from tlint.values.tensors import Shape, Tensor
from tlint.values.trees import tensors_in
from tlint.vocabulary.transforms import Layer

from . import dtypes, hazards, shapes, writes
from .operands import Inputs, backward_layers, derive, gather, make_leaf, save, view_of
from .presumed import as_tensor

if TYPE_CHECKING:
    from tlint.interpreter.machine import Machine

_NAMESPACES = {"torch": "", "torch.Tensor": "", "torch.nn.functional": "F."}
_NAMESPACES |= {f"torch.{name}": f"{name}." for name in ("linalg", "special", "fft")}
_BINARY = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"}
_BINARY |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}
_BINARY |= {"lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"}
#: They use only the shape or the dtype of their second argument.
_TAKE_METADATA = frozenset({"expand_as", "view_as", "reshape_as", "type_as", "to"})
_RESHAPES = frozenset(
    {"view", "view_as", "reshape", "reshape_as", "flatten", "ravel", "unflatten", "squeeze", "unsqueeze"}
)
_COUNTS = frozenset({"sum", "cumsum", "prod", "cumprod", "nansum"})
#: Adding a constant to their argument only scales the result, which the caller then normalises away.
_SHIFT_INVARIANT = frozenset({"exp", "softmax", "log_softmax", "F.softmax", "F.log_softmax", "logsumexp"})


def row_of(name: str) -> Operator | None:
    namespace, _, member = name.rpartition(".")
    prefix = _NAMESPACES.get(namespace)
    return None if prefix is None else operator(prefix + member) or (operator(member) if prefix == "F." else None)


@family("torch")
def _find_operator(name: str) -> Model | None:
    return call_operator if row_of(name) else None


def call_operator(vm: Machine, call: Call) -> Value:
    row = row_of(call.name)
    assert row
    if call.name == "torch.Tensor.where" and len(call.positional) > 1:
        call = call.with_positional([call.positional[1], call.positional[0], *call.positional[2:]])
    is_method = call.name.startswith("torch.Tensor.")
    return apply(vm, row, call, f".{row.name}()" if is_method else row.name if "F." in row.name else call.name)


def apply_named(vm: Machine, name: str, call: Call, op: str) -> Value:
    row = operator(name)
    return apply(vm, row, call, op) if row else derive(vm, gather(vm, *call.values), name)


def binary_name(op: str) -> str:
    return _BINARY.get(op, op)


def binary_operator(vm: Machine, op: str, left: Value, right: Value) -> Value:
    return apply_named(vm, binary_name(op), Call([left, right]), binary_name(op))


def unary_operator(vm: Machine, op: str, value: Tensor) -> Value:
    return value if op == "pos" else apply_named(vm, "bitwise_not" if op == "invert" else op, Call([value]), op)


def _placed(row: Operator, call: Call) -> Call:
    """Give every argument its name too, and the leading keywords their positions."""
    keywords = {**dict(zip(row.parameters, call.positional, strict=False)), **call.keywords}
    for synonym, name in (("axis", "dim"), ("keepdims", "keepdim")):
        if synonym in keywords:
            keywords[name] = keywords[synonym]
    positional = list(call.positional)
    for name in row.parameters[len(positional) :]:
        if name not in keywords:
            break
        positional.append(keywords[name])
    return Call(positional, keywords, call.more, call.more_keywords, call.name)


def apply(vm: Machine, row: Operator, given: Call, op: str) -> Value:
    if given.positional and isinstance(given.positional[0], Unknown) and row.parameters[:1] == ("input",):
        given = given.with_positional([as_tensor(vm, given.positional[0]), *given.positional[1:]])
    call = _placed(row, given)
    subject = call.get(0)
    if "like" in row.flags or row.name in _TAKE_METADATA:
        sources = call.positional[:1]
    else:
        sources = [*given.positional, *(value for name, value in given.keywords.items() if name != "out")]
        sources += filter(None, (call.more, call.more_keywords))
    inputs = gather(vm, *sources)
    if vm.stack:
        inputs = hazards.report(vm, row, call, inputs, op)
    if isinstance(subject, Tensor) and ("writes" in row.flags or as_flag(call.keywords.get("inplace"))):
        return writes.write_in_place(vm, row, call, subject, sources[1:], op)
    if isinstance(subject, Tensor) and "rebinds" in row.flags:
        subject.shape = None
        return subject
    if row.result in ("bool", "number", "other"):
        return Plain(row.result) if row.result != "other" else Unknown(f"the result of `{op}`")
    result = _result(vm, row, call, inputs, op)
    if isinstance(out := call.keywords.get("out"), Tensor):
        return writes.write_out(vm, row, out, result, sources, op)
    if as_flag(call.keywords.get("requires_grad")) and isinstance(result, Tensor):
        make_leaf(result)
    return result


def _result(vm: Machine, row: Operator, call: Call, inputs: Inputs, op: str) -> Value:
    subject, shape = call.get(0), _shape(row, call, inputs)
    is_view = row.view == "always" or (row.name in _RESHAPES and isinstance(subject, Tensor) and not subject.is_part)
    if is_view and isinstance(subject, Tensor):
        view = view_of(vm, subject, shape, is_part=row.name not in _RESHAPES)
        return _views(vm, row, call, subject, view) if row.result == "tensors" else view
    if "like" in row.flags:
        inputs = replace(inputs, nodes=[node for node in inputs.nodes if node.op == "draw"])
    dtype = _dtype(row, call, inputs)
    result = derive(vm, inputs, _node_name(row, shape), shape, dtype, is_flat="flat" in row.flags)
    if row.view == "maybe" and isinstance(subject, Tensor):
        result.overwrites = PossibleAlias(subject.overwrites)
    if row.name in _SHIFT_INVARIANT and inputs.nodes:
        _excuse_shift(inputs.nodes[0])
    if result.own_node and result.own_node.passage is Passage.OPEN:
        for tensor, layers in to_be_saved(vm, row, call):
            save(vm, result.own_node, tensor or result, layers, op)
    if row.result == "pair" or ("pair_with_dim" in row.flags and _has_dim(call)):
        return named_results(vm, vm.pair(result, derive(vm, inputs, row.name, shape, "int")))
    if row.result == "tensors":
        result.overwrites = []  # They do not share one memory.
        return named_results(vm, vm.seq("tuple", (), result))
    if row.name in ("unique", "unique_consecutive") and any(name.startswith("return") for name in call.keywords):
        return vm.seq("tuple", [result], derive(vm, inputs, row.name, None, "int"))
    if row.name in ("where", "nonzero") and (
        len(call.positional) == 1 if row.name == "where" else call.get(None, "as_tuple")
    ):
        return vm.seq("tuple", (), derive(vm, inputs, row.name, (None,), "int"))
    if isinstance(subject, Tensor) and subject.cls and row.view != "no":
        result.cls, result.attributes = subject.cls, subject.attributes
    return result


def _node_name(row: Operator, shape: Shape) -> str:
    """Name the nodes that later analyses look for."""
    if row.name in ("max", "amax", "sub"):
        return row.name
    return "pointwise" if "pointwise" in row.flags else "total" if "reduces" in row.flags and shape == () else row.name


def _has_dim(call: Call) -> bool:
    dim = call.get(1, "dim")
    return not is_none(dim) and not isinstance(dim, Tensor) and (not isinstance(dim, Unknown) or len(call.keywords) > 2)


def _views(vm: Machine, row: Operator, call: Call, base: Tensor, view: Tensor) -> Value:
    view.is_sibling_view = True
    count = None
    if row.name == "unbind":
        axis = as_int(dim := call.at(1, "dim", Const(0)))
        view.shape = shapes.reduced(base.shape, dim, None)
        count = base.shape[axis] if base.shape and axis is not None and view.shape is not None else None
    elif row.name in ("split", "chunk"):
        view.shape = base.shape and (None,) * len(base.shape)
        if isinstance(parts := call.at(1), Seq) and not parts.items.rest:
            count, lengths = len(parts.items.known), [as_int(each) or 0 for each in parts.items.known]
            if (numbers := base.numbers) and sum(lengths) == len(numbers):
                ends = zip(lengths, accumulate(lengths), strict=True)
                return vm.seq("tuple", (replace(view, shape=(n,), numbers=numbers[end - n : end]) for n, end in ends))
    return vm.seq("tuple", [view] * count) if count is not None and count <= 32 else vm.seq("tuple", (), view)


def named_results(vm: Machine, results: Seq) -> Value:
    record = modelled_instance(vm, "torch.return_types")
    record.payload = results
    return record


@model("torch.return_types", "__getattr__")
def _named_result(vm: Machine, call: Call) -> Value:
    record = call.at(0)
    assert isinstance(record, Instance)
    assert record.payload
    return vm.item(record.payload, Const(int(as_str(call.at(1)) == "indices")))


def to_be_saved(vm: Machine, row: Operator, call: Call) -> list[tuple[Tensor | None, frozenset[Layer]]]:
    """Return what a call keeps, with `None` for its result, and the layers whose backward pass needs each."""
    found: list[tuple[Tensor | None, frozenset[Layer]]] = []
    for position, kept in row.saves.items():
        needing = tensors_in(call.positional[position]) if kept and position < len(call.positional) else []
        layers = backward_layers(vm, frozenset().union(*(each.carried for each in needing)))
        for each in kept if layers else ():
            tensors = [None] if each == RESULT else tensors_in(*call.positional[each : each + 1])
            found += [(tensor, layers) for tensor in tensors]
    return found


def _shape(row: Operator, call: Call, inputs: Inputs) -> Shape:
    first = shapes.shape_of(call.get(0))
    if rule := shapes.RULES.get(row.name):
        return rule(first, call)
    if row.name.endswith(("_loss", "cross_entropy", "_with_logits")):
        return shapes.loss_shape(call)
    if "reduces" in row.flags and not (isinstance(call.get(1), Tensor | Unknown) and "pair_with_dim" in row.flags):
        return (
            None
            if call.more_keywords
            else shapes.reduced(first, call.keywords.get("dim"), call.keywords.get("keepdim"))
        )
    if ("pointwise" in row.flags or "pair_with_dim" in row.flags) and not inputs.has_unknown:
        return shapes.broadcast([each.shape for each in inputs.tensors])
    return None


def _dtype(row: Operator, call: Call, inputs: Inputs) -> str | None:
    if row.name in ("to", "type", "type_as", "view"):
        for value in call.values[1:]:
            is_dtype = isinstance(value, Tensor | External) or (isinstance(value, Plain) and value.kind == "dtype")
            if value is not call.at(0) and (is_dtype or isinstance(value, Unknown)):
                kept = inputs.tensors[0].dtype if inputs.tensors and isinstance(value, Unknown) else None
                return dtypes.requested(value) or (kept if kept == "float" else None)
        return inputs.tensors[0].dtype if inputs.tensors else None
    if not is_none(wanted := call.keywords.get("dtype")) and wanted:
        return dtypes.requested(wanted)
    if row.dtype != "same":
        return None if "rounding_mode" in call.keywords else row.dtype
    if "pointwise" in row.flags and row.name != "masked_fill" and "like" not in row.flags:
        return dtypes.promoted(call.positional[row.name == "where" :])
    first = dtypes.promoted(call.positional[:1]) if tensors_in(*call.positional[:1]) else None
    return "int" if first == "bool" and row.name in _COUNTS else first


def _excuse_shift(node: Node) -> None:
    """`exp(x - x.data.max())` is the usual guard against overflow, and its constant cancels."""
    if node.op != "sub" or len(node.parents) != 2:
        return
    chain, shift = [], node.parents[1]
    while len(shift.parents) == 1 and (shift.op in ("max", "amax", "view") or shift.passage is Passage.CUT):
        chain.append(shift)
        shift = shift.parents[0]
    if any(each.op in ("max", "amax") for each in chain):
        for each in chain:
            if each.sighting:
                each.sighting.cancels = True
