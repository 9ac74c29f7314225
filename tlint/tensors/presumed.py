"""Values of unknown type. Each is a tensor, a container of tensors or a module, as its use shows."""

from __future__ import annotations

from dataclasses import replace

from tlint.gradients import snapshots, steps
from tlint.machine.machine import Machine
from tlint.syntax import ir
from tlint.torch_facts.tables import is_tensor_attribute
from tlint.values.graph import Leaf, Node, Silence, flat, guess, merge
from tlint.values.kinds import REST, Builtin, Call, Const, Plain, Unknown, Value, as_flag
from tlint.values.paths import Why
from tlint.values.tensors import AUTOGRAD, Presumption, Tensor, without_gradients
from tlint.vocabulary.transforms import Mode

from .operands import gather

#: Other things have these too, so they do not show a tensor.
_AMBIGUOUS = frozenset(
    {"data", "values", "index", "shape", "size", "dtype", "device", "to", "ndim", "real", "imag", "split", "type"}
    | {"names", "grad", "clone", "detach", "cpu", "cuda", "float", "dim", "select", "sort", "add", "indices", "name"}
)
#: Modules, tensors and records of tensors all have these, and stay what they are.
_MOVES = ("to", "clone", "cpu", "cuda", "float")
_METADATA = ("shape", "size", "dtype", "device", "ndim", "dim", "numel")
_MODULE_METHODS = ("parameters", "named_parameters", "train", "eval", "zero_grad")
#: Keys in `Machine.parts` that are neither attributes nor items.
_WEIGHTS, _DATA, _NUMERIC, _FROZEN = object(), object(), object(), object()
_DICT_METHODS = ("items", "keys", "values", "get", "copy")
_NUMERIC_ANNOTATIONS = ("Tensor", "Parameter", "float", "Any", "object", "Array")


def as_tensor(vm: Machine, value: Value) -> Value:
    """Return the tensor that an unknown value is taken for."""
    if not isinstance(value, Unknown):
        return value
    # Born here, it counts as neither captured nor an input. Nothing is known of that.
    return Tensor(vm.new_store(), [], value.carried, value.node, own_certain=value.is_input or not vm.stack)


def learn_tensor(vm: Machine, value: Value) -> Value:
    """Return the tensor that a use has shown an unknown value to be. Its variable holds that from here on."""
    tensor = as_tensor(vm, value)
    if isinstance(value, Unknown):
        prove_numeric(vm, value)
        _rebind(vm, value, tensor)
    return tensor


def learn_dtype(vm: Machine, value: Value | None, dtype: str) -> None:
    if isinstance(value, Unknown):
        value = learn_tensor(vm, value)
    if isinstance(value, Tensor) and not (value.dtype or value.leaf):
        _rebind(vm, value, replace(value, dtype=dtype))


def _rebind(vm: Machine, old: Value, new: Value) -> None:
    names = [name for name, held in vm.frame.variables.items() if held is old]
    if len(names) == 1:  # In two variables, it may stand for two things.
        vm.heap.write(vm.frame.variables, names[0], new)


def prove_numeric(vm: Machine, value: Unknown) -> None:
    """It is no record, so its `.data` was a tensor's."""
    data = vm.parts.pop((value, _DATA), None)
    vm.parts[value, _NUMERIC] = value
    if isinstance(data, Tensor) and data.alias and data.alias.read.silence is Silence.UNPROVEN:
        data.alias.read.silence = None


def absorb(vm: Machine, owner: Unknown, *values: Value) -> None:
    """The values are put into an unknown container or tensor, which then depends on them."""
    snapshots.edited(owner.node)
    inputs = gather(vm, *values)
    if inputs.nodes:
        carried = frozenset(level for level in inputs.carried if level.mode is not Mode.VMAP)
        vm.heap.set(owner, node=guess(owner.node, *inputs.nodes), carried=owner.carried | carried)


def copy_of_unknown(vm: Machine, value: Unknown) -> Unknown:
    """Data and modules get memory of their own. Anything else, such as a config, still answers as the original does."""
    has_memory = value.node or (value, _WEIGHTS) in vm.parts
    return replace(value, node=guess(value.node), owner=None) if has_memory else value


def attribute_of_unknown(vm: Machine, owner: Unknown, name: str) -> Value:
    steps.note_unknown_attribute(vm, name)
    if found := vm.parts.get((owner, name)):
        return found
    if name == "requires_grad_":
        return Builtin(name, lambda call: _require_gradient(vm, owner, call))
    if name == "backward":
        return Builtin(name, lambda call: vm.call(vm.attribute(as_tensor(vm, owner), name), call))
    if name in ("state_dict", "load_state_dict") and isinstance(weights := vm.parts.get((owner, _WEIGHTS)), Tensor):
        return Builtin(name, lambda call: _state_of_module(vm, weights, name, call))
    if name in _MODULE_METHODS:
        return Builtin(name, lambda call: _call_as_module(vm, owner, name))
    if owner.carried and is_tensor_attribute(name):
        if name not in _AMBIGUOUS:
            return vm.attribute(learn_tensor(vm, owner), name)
        if name == "data" and AUTOGRAD in owner.carried:
            return _unproven_data(vm, owner)
        if AUTOGRAD in owner.carried and name not in _MOVES:
            return vm.attribute(as_tensor(vm, owner), name)
    if name in _MOVES:
        return Builtin(name, lambda call: owner)
    if name == "detach":
        return Builtin(
            name, lambda call: Unknown(owner.what, flat(owner.node), owner.why, without_gradients(owner.carried))
        )
    what = owner.what if owner.what.startswith("`.") else f"`.{name}` of {owner.what}"
    part = Unknown(what, why=owner.why, owner=(owner, name))
    if name not in _METADATA:
        part.node, part.carried = owner.node, owner.carried
    if not owner.node:  # Two reads give one value.
        vm.parts[owner, name] = part
    return part


def item_of_unknown(vm: Machine, owner: Unknown, index: Value) -> Value:
    steps.note_unknown_item(vm, index)
    part = Unknown(owner.what, owner.node, owner.why, owner.carried)
    if isinstance(index, Const):
        return (
            vm.parts.get((owner, (index.value,)), part)
            if owner.node
            else vm.parts.setdefault((owner, (index.value,)), part)
        )
    indices = gather(vm, index)
    part.node, part.carried = (
        merge(owner.node, flat(merge(*indices.nodes))),
        owner.carried | without_gradients(indices.carried),
    )
    return part


def store_in_unknown(vm: Machine, owner: Unknown, key: str | Value, value: Value) -> None:
    """Set an attribute, by its name, or an item."""
    if isinstance(key, str | Const):
        vm.heap.write(vm.parts, (owner, key if isinstance(key, str) else (key.value,)), value)
    if not isinstance(key, str):
        steps.note_unknown_item(vm, key)
        absorb(vm, owner, value)


def _unproven_data(vm: Machine, owner: Unknown) -> Value:
    """A record's `.data` is its content. So the gradient passes, unless the owner is used as a number too."""
    data = vm.attribute(as_tensor(vm, owner), "data")
    if isinstance(data, Tensor) and data.alias and not vm.parts.get((owner, _NUMERIC)):
        data.alias.read.silence = Silence.UNPROVEN
        vm.parts[owner, _DATA] = data
    return data


def weights_behind(vm: Machine, callee: Unknown) -> Tensor | None:
    """Return the one tensor that stands for the parameters of an unknown module, or of the one that it is part of."""
    root = callee
    while root.owner and (root, _WEIGHTS) not in vm.parts:
        root = root.owner[0]
    found = vm.parts.get((root, _WEIGHTS))
    if isinstance(found, Tensor):
        return found
    return None if callee.owner or callee.why is Why.SETTING else _weights(vm, callee)


def presumed_weights(vm: Machine, callee: Unknown) -> Value | None:
    """Return the weights that it was given when it was called on tensors."""
    return vm.parts.get((callee, _WEIGHTS))


def presume_module(vm: Machine, held: Unknown) -> bool:
    """Give weights to the methods of an unknown too, unless the code has treated it as a module in another way."""
    is_new = (held, _WEIGHTS) not in vm.parts and (held, _FROZEN) not in vm.parts
    if is_new:
        _weights(vm, held)
    return is_new


def _weights(vm: Machine, module: Unknown) -> Tensor:
    weights = vm.parts.get((module, _WEIGHTS))
    if not isinstance(weights, Tensor):
        leaf = Leaf(is_presumed=True)
        weights = Tensor(vm.heap.new_store(()), [], frozenset([AUTOGRAD]), Node(leaf=leaf), None, "float", leaf=leaf)
        vm.parts[module, _WEIGHTS], weights.role = weights, "parameter"
    return weights


def _call_as_module(vm: Machine, module: Unknown, name: str) -> Value:
    weights = _weights(vm, module)
    if weights.leaf and name != "eval":
        weights.leaf.is_presumed = False
    if name.endswith("parameters"):
        return vm.seq("iterator", (), weights if name == "parameters" else vm.pair(Plain("str"), weights))
    return module


def _state_of_module(vm: Machine, weights: Tensor, method: str, call: Call) -> Value:
    if method == "load_state_dict":
        snapshots.used(vm, call.at(0, "state_dict"), method, [weights])
        return Unknown("the keys that did not match")
    state = Unknown("a module's state", flat(weights.own_node))
    snapshots.taken(vm, state.node)
    return state


def _require_gradient(vm: Machine, owner: Unknown, call: Call) -> Value:
    if isinstance(weights := vm.parts.get((owner, _WEIGHTS)), Tensor):
        vm.call(vm.attribute(weights, "requires_grad_"), call)
        return owner
    vm.parts[owner, _FROZEN] = owner
    if not vm.stack and as_flag(call.get(0, "requires_grad"), True) and AUTOGRAD not in owner.carried:
        leaf = Leaf()
        vm.heap.set(owner, carried=owner.carried | {AUTOGRAD}, node=Node(leaf=leaf))
        return Tensor(vm.new_store(), [], owner.carried, owner.node, leaf=leaf)
    return vm.call(vm.attribute(as_tensor(vm, owner), "requires_grad_"), call) if owner.carried else owner


def is_key(index: Value) -> bool:
    return (
        isinstance(index.value, str) if isinstance(index, Const) else isinstance(index, Plain) and index.kind == "str"
    )


def prove_container(vm: Machine, tensor: Tensor) -> None:
    if tensor.presumed:
        vm.heap.set(tensor.presumed, is_container=True)
        for occurrence in tensor.presumed.occurrences:
            occurrence.silence = Silence.VOID


def part_of(vm: Machine, tensor: Tensor, index: Value) -> Tensor:
    """Return an item, which is again a tensor or a container. It may have memory of its own."""
    if is_key(index):
        prove_container(vm, tensor)
    return replace(
        tensor, state=vm.heap.new_store(tensor.state.stack), overwrites=[], presumed=Presumption(), leak=None
    )


def attribute_of_container(vm: Machine, tensor: Tensor, name: str) -> Value | None:
    """Return the attribute if the presumed tensor turns out to be a container."""
    assert tensor.presumed
    if not tensor.presumed.is_container and is_tensor_attribute(name) and name != "values":
        return None
    prove_container(vm, tensor)
    if name in _DICT_METHODS:
        return vm.attribute(vm.mapping({REST: part_of(vm, tensor, Const(0))}), name)
    return Unknown(f"`.{name}` of a transformed argument", tensor.node, Why.DATA, tensor.carried)


def annotation_names(annotation: ir.Expr) -> list[str]:
    """Return the outermost classes that an annotation allows: `Tensor` and `list` for `Tensor | list[int]`."""
    if isinstance(annotation, ir.Name | ir.Attribute):
        return [annotation.name]
    if isinstance(annotation, ir.Constant):
        return [] if annotation.value is None else [str(annotation.value).rpartition(".")[2]]
    if isinstance(annotation, ir.Binary):
        return annotation_names(annotation.left) + annotation_names(annotation.right)
    if isinstance(annotation, ir.Display):
        return [name for each in annotation.items for name in annotation_names(each)]
    if isinstance(annotation, ir.Subscript):
        outer = annotation_names(annotation.owner)
        if outer in (["Optional"], ["Union"]):
            return annotation_names(annotation.index)
        # Shape annotations put the tensor first: `Float[Tensor, "n"]`.
        first = annotation.index.items[0] if isinstance(annotation.index, ir.Display) else None
        is_shaped = first is not None and outer[0] in ("Annotated", "Float", "Int", "Bool", "Shaped", "Real", "Num")
        return annotation_names(first) if first and is_shaped else outer
    return ["Any"]


def may_be_tensor(annotation: ir.Expr) -> bool:
    return any(name.endswith(_NUMERIC_ANNOTATIONS) or len(name) == 1 for name in annotation_names(annotation))


def heed_annotation(vm: Machine, tensor: Tensor, annotation: ir.Expr) -> None:
    if not may_be_tensor(annotation) and not set(annotation_names(annotation)) & {"int", "bool"}:
        prove_container(vm, tensor)
