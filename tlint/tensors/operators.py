"""Applies a row of the operator table: its events, its result, and what it saves."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from tlint.gradients import slopes, snapshots
from tlint.gradients.roles import Role, role_of
from tlint.machine.machine import Machine
from tlint.machine.registry import Model, family
from tlint.torch_facts.rows import Operator
from tlint.torch_facts.tables import operator
from tlint.values.graph import Leaf, Node, Operation, Passage, PossibleAlias, merge
from tlint.values.kinds import Call, Const, External, Items, Plain, Unknown, Value, as_flag, as_str
from tlint.values.tensors import AUTOGRAD, Tensor
from tlint.values.trees import node_of

from . import dtypes, hazards, shapes, tuples, unknown_lengths, writes
from .operands import Inputs, backward_levels, derive, gather, make_leaf, save, to_be_saved, view_of
from .presumed import learn_dtype, learn_tensor

_NAMESPACES = {"torch": "", "torch.Tensor": "", "torch.nn.functional": "F."}
_NAMESPACES |= {f"torch.{name}": f"{name}." for name in ("linalg", "special", "fft")}
_FOREACH = "torch._foreach_"
_BINARY = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"}
_BINARY |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}
_BINARY |= {"lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"}
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_SYMBOLS |= {"and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"}
_NOT_SOURCES = ("out", "device", "dtype")
#: The arguments that torch takes in one dtype only.
_ARGUMENT_DTYPES = {
    **dict.fromkeys(("masked_fill", "masked_fill_", "masked_select", "masked_scatter"), (("mask", "bool"),)),
    **dict.fromkeys(("gather", "index_select", "scatter", "scatter_add", "index_add"), (("index", "int"),)),
    **dict.fromkeys(("F.embedding", "F.one_hot"), (("input", "int"),)),
    **dict.fromkeys(("softmax", "F.softmax", "F.log_softmax", "mean", "F.layer_norm"), (("input", "float"),)),
}
#: They use only the shape or the dtype of their second argument.
_TAKE_METADATA = frozenset({"expand_as", "view_as", "reshape_as", "type_as", "to"})
_DIFFERENCES = frozenset({"sub", "dist", "F.mse_loss", "F.l1_loss"})
#: They return a view of a contiguous tensor.
_RESHAPES = frozenset(
    {"view", "view_as", "reshape", "reshape_as", "flatten", "ravel", "unflatten", "squeeze", "unsqueeze", "contiguous"}
)


@cache
def row_of(name: str) -> Operator | None:
    namespace, _, member = name.rpartition(".")
    prefix = _NAMESPACES.get(namespace)
    return None if prefix is None else operator(prefix + member) or (operator(member) if prefix == "F." else None)


@family("torch")
def _find_operator(name: str) -> Model | None:
    if name.startswith(_FOREACH) and operator(name.removeprefix(_FOREACH)):
        return _call_for_each
    return call_operator if row_of(name) else None


def _call_for_each(vm: Machine, call: Call) -> Value:
    """`torch._foreach_add(xs, ys)` applies `add` to each tensor, with its own item of every other list."""
    name, subjects = call.name.removeprefix(_FOREACH), vm.iterate(call.at(0, "self"))
    others = [
        Items((), each) if isinstance(each, Const | Plain | Tensor) else vm.iterate(each)
        for each in call.positional[1:]
    ]

    def apply_to(subject: Value, position: int | None) -> Value:
        rest = [
            each.known[position] if position is not None and position < len(each.known) else vm.join(each.all)
            for each in others
        ]
        return apply_named(vm, name, Call([subject, *rest], call.keywords), call.name)

    known = [apply_to(each, position) for position, each in enumerate(subjects.known)]
    return vm.seq("tuple", known, subjects.rest and apply_to(subjects.rest, None))


def call_operator(vm: Machine, call: Call) -> Value:
    row = row_of(call.name)
    assert row
    if call.name == "torch.Tensor.where" and len(call.positional) > 1:
        call = call.with_positional([call.positional[1], call.positional[0], *call.positional[2:]])
    elif call.name == "torch.Tensor.where" and "condition" in call.keywords:
        call = call.with_positional([call.keywords["condition"], *call.positional])
    is_method = call.name.startswith("torch.Tensor.")
    return apply(vm, row, call, f".{row.name}()" if is_method else row.name if "F." in row.name else call.name)


def apply_named(vm: Machine, name: str, call: Call, op: str) -> Value:
    row = operator(name)
    return apply(vm, row, call, op) if row else derive(vm, gather(vm, *call.values), name)


def _binary_name(op: str) -> str:
    return _BINARY.get(op, op)


def augmented_operator(vm: Machine, op: str, target: Tensor, value: Value, *, rebinds: bool = False) -> Value:
    row = operator(f"{_binary_name(op)}_")
    if row is None:
        return binary_operator(vm, op, target, value)
    if _awaits_gradient(vm, row) and not target.alias:
        return apply(vm, row, Call([target, value]), f"{_SYMBOLS[op]}=")
    return writes.write_in_place(vm, row, Call([target, value]), target, [value], f"{_SYMBOLS[op]}=", rebinds=rebinds)


def binary_operator(vm: Machine, op: str, left: Value, right: Value) -> Value:
    return apply_named(vm, _binary_name(op), Call([left, right]), _binary_name(op))


def unary_operator(vm: Machine, op: str, value: Tensor) -> Value:
    return value if op == "pos" else apply_named(vm, "bitwise_not" if op == "invert" else op, Call([value]), op)


def _placed(row: Operator, call: Call) -> Call:
    """Give every argument its name too, and the leading keywords their positions."""
    keywords = dict(zip(row.parameters, call.positional, strict=False))
    if not call.keywords and "axis" not in keywords:
        return Call(list(call.positional), keywords, call.more, call.more_keywords, call.name)
    keywords |= call.keywords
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
    is_operator = op == row.name and not op.startswith("F.")  # `a * b` takes numbers too.
    if (
        given.positional
        and isinstance(given.positional[0], Unknown)
        and row.parameters[:1] == ("input",)
        and not is_operator
    ):
        given = given.with_positional([learn_tensor(vm, given.positional[0]), *given.positional[1:]])
    call = _placed(row, given)
    for name, dtype in _ARGUMENT_DTYPES.get(row.name, ()):
        learn_dtype(vm, call.keywords.get(name), dtype)
    subject = call.get(0)
    if "like" in row.flags or row.name in _TAKE_METADATA:
        sources = call.positional[:1]
    else:
        sources = [*given.positional, *(value for name, value in given.keywords.items() if name not in _NOT_SOURCES)]
        sources += filter(None, (call.more, call.more_keywords))
    inputs = gather(vm, *sources)
    if vm.stack:
        inputs = hazards.report(vm, row, call, inputs, op)
    if row.name in ("F.embedding", "F.embedding_bag"):
        writes.renormalise(vm, call.get(1), subject, call.keywords.get("max_norm"))
    if isinstance(subject, Tensor) and ("writes" in row.flags or as_flag(call.keywords.get("inplace"))):
        refusal = [Plain("number", merge(*inputs.nodes))] if _awaits_gradient(vm, row) else []
        return writes.write_in_place(vm, row, call, subject, [*sources[1:], *refusal], op)
    if isinstance(subject, Tensor) and "rebinds" in row.flags:
        vm.heap.set(subject, shape=None, length_hidden_from=frozenset())
        return subject
    if row.result in ("bool", "number", "other"):
        return Plain(row.result) if row.result != "other" else Unknown(f"the result of `{op}`")
    result = _result(vm, row, call, inputs, op)
    if isinstance(out := call.keywords.get("out"), Tensor):
        writes.write(vm, out, sources, "out", op, row.name)
        return out
    if as_flag(call.keywords.get("requires_grad")) and isinstance(result, Tensor):
        make_leaf(vm, result)
    return result


def _result(vm: Machine, row: Operator, call: Call, inputs: Inputs, op: str) -> Value:
    subject, shape = call.get(0), shapes.of_result(row, call, None if inputs.has_unknown else inputs.tensors)
    if isinstance(subject, Tensor) and (row.view == "always" or (row.name in _RESHAPES and not subject.is_strided)):
        view = view_of(vm, subject, shape, is_part=row.name not in _RESHAPES)
        _note_operation(vm, view, row, call)
        if row.name == "view":
            view.dtype = dtypes.of_result(row, call)
        return tuples.of_views(vm, row, call, subject, view) if row.result == "tensors" else view
    if isinstance(subject, Tensor) and subject.role == "parameter" and _changes_nothing(row, call):
        return subject
    if row.name in _DIFFERENCES:
        snapshots.subtracted(vm, inputs.tensors)
    if "like" in row.flags:
        inputs = replace(inputs, nodes=[])
    elif inputs.nodes and subject and not node_of(subject):
        inputs = _without_first_operand(row, inputs)
    is_flat = "flat" in row.flags and not _awaits_gradient(vm, row)
    result = derive(vm, inputs, row.name, shape, dtypes.of_result(row, call), is_flat=is_flat)
    result.is_strided = row.name not in _RESHAPES and any(each.is_strided for each in inputs.tensors)
    if vm.stack and not inputs.has_unknown:
        result.length_hidden_from = unknown_lengths.of_result(vm, row, call, inputs.tensors)
    if row.view == "maybe" and isinstance(subject, Tensor):
        result.overwrites, result.inferred = PossibleAlias(subject.overwrites), None
        result.cls, result.attributes = subject.cls, subject.attributes
    _note_operation(vm, result, row, call)
    if result.own_node and result.own_node.passage is Passage.OPEN:
        slopes.judge(vm, result.own_node)
        for tensor, levels in to_be_saved(vm, row, call):
            save(vm, result.own_node, tensor or result, levels, op)
    return tuples.around(vm, row, call, inputs, result)


def _changes_nothing(row: Operator, call: Call) -> bool:
    """Say whether a move or a cast is sure to leave a new parameter as it is: on the CPU, in float32."""
    wanted = (
        each.name if isinstance(each, External) else as_str(each) for each in call.values if each is not call.at(0)
    )
    return row.name in ("to", "cpu", "float", "contiguous") and {*wanted} <= {"cpu", "torch.float", "torch.float32"}


def _awaits_gradient(vm: Machine, row: Operator) -> bool:
    return bool(vm.stack) and hazards.refuses_backward(row.flags)


def _note_operation(vm: Machine, result: Tensor, row: Operator, call: Call) -> None:
    if result.own_node:
        operands = tuple(_term(call.keywords.get(name)) for name in row.parameters[:3])
        result.own_node.operation = Operation(row.name, operands, backward_levels(vm, result.carried))


def _term(value: Value | None) -> Node | float | None:
    if isinstance(value, Const) and isinstance(value.value, int | float):
        return float(value.value) if abs(value.value) < 1e300 else None
    return value.node if isinstance(value, Tensor | Unknown) else None


def _without_first_operand(row: Operator, inputs: Inputs) -> Inputs:
    """Keep the others in their places. Nothing is known of a loss's prediction then, and the rest is its target."""
    if role_of(row.name) is Role.LOSS and AUTOGRAD not in inputs.carried:
        return replace(inputs, nodes=[Node(leaf=Leaf(is_presumed=True)), *inputs.nodes])
    return replace(inputs, nodes=[Node(), *inputs.nodes]) if row.name in ("sub", "div") else inputs
