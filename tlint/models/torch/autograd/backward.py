"""Classic autograd: `backward`, `autograd.grad`, `autograd.functional` and hooks."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from tlint.gradients import intent, passes, reach
from tlint.machine.machine import Machine
from tlint.machine.registry import model, transform_model
from tlint.tensors.operands import concerned, derive, detached, gather, make_leaf, operand
from tlint.tensors.presumed import as_tensor
from tlint.tensors.tensor_attributes import receiver, set_requires_grad
from tlint.values.graph import Link, Node, Occurrence, Passage, merge
from tlint.values.kinds import NONE, Call, Manager, Seq, Unknown, Value, as_flag, is_none
from tlint.values.paths import Why
from tlint.values.signals import Raised
from tlint.values.tensors import AUTOGRAD, Tensor, without_gradients
from tlint.values.trees import leaves, node_of, tensors_in
from tlint.vocabulary.events import AutogradCall, AutogradKind
from tlint.vocabulary.transform_table import Calling, TransformRow
from tlint.vocabulary.transforms import Fact, Level, Mode


def emit_call(
    vm: Machine,
    kind: AutogradKind,
    op: str,
    value: Value,
    inputs: Value | None = None,
    create_graph: Fact = None,
    reentrant: Fact = None,
    clears_flag: bool = False,
) -> Occurrence:
    event = AutogradCall(
        stack=vm.stack,
        op=op,
        call=kind,
        value=operand(vm, value),
        inputs=operand(vm, inputs) if inputs else None,
        create_graph=create_graph,
        reentrant=reentrant,
        clears_flag=clears_flag,
        inference=vm.inference,
    )
    return vm.emit(event, concerned(vm, event.value.carried) - {AUTOGRAD})


def _differentiate(vm: Machine, op: str, outputs: Value, inputs: Value | None, *, frees: bool) -> None:
    if any(level.mode not in (Mode.COMPILE, Mode.TRACE) for level in vm.stack):
        return
    site = vm.own_place() if vm.finder.is_stub(vm.at.path) else vm.at  # A framework runs the pass for its caller.
    vm.log.sites.setdefault(site, op)
    gathered = gather(vm, outputs)
    if not gathered.nodes:
        vm.unchecked(cause := f"cannot tell how the value given to `{op}` was computed")
        vm.log.not_checked.setdefault(site, cause)
    if AUTOGRAD not in gathered.carried or any(isinstance(leaf, Unknown) for leaf in leaves(outputs)):
        vm.log.needs_callers = True
    link = Link(vm.trace, vm.at, f"`{op}` differentiates the result", AUTOGRAD)
    reach.backward_ran(vm, gathered.nodes, _own_nodes(inputs or NONE) or None, link, frees=frees)
    passes.backward_ran(vm, gathered.nodes, None if is_none(inputs) else _own_nodes(inputs or NONE), link, frees=frees)


def _own_nodes(value: Value) -> list[Node]:
    return [each.own_node for each in tensors_in(value) if each.own_node]


def _keeps_graph(row: TransformRow, call: Call) -> bool:
    if "retain_variables" in call.keywords:  # The flag's first name. torch now refuses it before any pass.
        return True
    flags = (call.get(*row.place(name)) or call.more_keywords for name in ("retain_graph", "create_graph"))
    return any(as_flag(flag) is not False for flag in flags)


@transform_model(Calling.OUTPUTS)
def _backward(row: TransformRow, vm: Machine, call: Call) -> Value:
    emit_call(vm, "backward", ".backward()", call.at(0, "tensors"))
    _differentiate(vm, row.name, call.at(0, "tensors"), call.get(None, "inputs"), frees=not _keeps_graph(row, call))
    return NONE


@transform_model(Calling.INPUTS)
def _grad(row: TransformRow, vm: Machine, call: Call) -> Value:
    outputs, inputs = call.at(0, "outputs"), call.at(1, "inputs")
    create_graph = as_flag(call.get(*row.place("create_graph")) or call.more_keywords)
    occurrence = emit_call(vm, "grad", "torch.autograd.grad", outputs, inputs, create_graph)
    _differentiate(vm, row.name, outputs, inputs, frees=not _keeps_graph(row, call))
    sources = gather(vm, outputs, call.at(2, "grad_outputs"))
    if create_graph and not (vm.stack or AUTOGRAD in sources.carried):  # Torch raises unless the inputs are behind it.
        sources = gather(vm, outputs, call.at(2, "grad_outputs"), inputs)
    if create_graph:
        reach.run_custom_backwards(vm, sources.nodes, frozenset())
        sources.nodes += passes.second_order(vm, sources.nodes, _own_nodes(inputs))
    if create_graph is False:
        constant = Node((), Passage.CUT, occurrence=occurrence)
        if not vm.stack and not call.get(*row.place("create_graph")):  # To pass `False` is to mean it.
            ends = (Node(tuple(each), Passage.STOP) for each in (sources.nodes, _own_nodes(inputs)))
            constant = Node(tuple(ends), Passage.CUT, intent.GRAPHLESS, occurrence)
            occurrence.concerns |= sources.carried
        sources = replace(sources, carried=without_gradients(sources.carried), nodes=[constant])

    def gradient(leaf: Value) -> Value:
        return derive(vm, sources, "derivative", leaf.shape if isinstance(leaf, Tensor) else None, "float")

    if isinstance(inputs, Tensor) and not inputs.presumed:
        return vm.seq("tuple", [gradient(inputs)])
    items = vm.iterate(inputs)
    return vm.seq("tuple", map(gradient, items.known), items.rest and gradient(items.rest))


@transform_model(Calling.FUNCTIONAL)
def _functional(row: TransformRow, vm: Machine, call: Call) -> Value:
    given = call.at(*row.place("inputs"))
    create_graph = as_flag(call.get(*row.place("create_graph")))
    emit_call(vm, "functional", row.paths[0], given, given, create_graph)

    def leaf(value: Value) -> Value:
        tensor = as_tensor(vm, value)
        if not isinstance(tensor, Tensor) or row.gives == "verdict":
            return tensor
        return make_leaf(vm, replace(detached(vm, tensor), own_node=None, alias=None))

    inputs = vm.map_leaves(given, leaf)
    arguments = Call(list(inputs.items.known), more=inputs.items.rest) if isinstance(inputs, Seq) else Call([inputs])
    with vm.setting(grad_enabled=True, at=vm.at):
        outputs = vm.call(call.at(0, "func"), arguments)
    if create_graph or row.order == 2:
        reach.run_custom_backwards(vm, gather(vm, outputs).nodes, frozenset())
    _differentiate(vm, row.name, outputs, inputs, frees=False)
    result = derive(vm, gather(vm, given), "derivative", None, "float", is_flat=create_graph is False)
    if isinstance(inputs, Tensor) and isinstance(outputs, Tensor):
        return result if row.gives == "jacobian" else vm.pair(result, result)
    return Unknown("a derivative", result.own_node, Why.DATA, result.carried)


@model("torch.Tensor", "requires_grad_ retain_grad")
def _requires_grad(vm: Machine, call: Call) -> Value:
    tensor = receiver(vm, call)
    if call.member == "retain_grad":
        emit_call(vm, "retain_grad", ".retain_grad()", tensor)
        return NONE
    wanted = as_flag(call.get(1, "requires_grad"), True)
    emit_call(vm, "requires_grad", ".requires_grad_()", tensor, clears_flag=not wanted)
    set_requires_grad(vm, tensor, wanted)
    return tensor


@model("torch.Tensor", "register_hook register_post_accumulate_grad_hook")
def _register_hook(vm: Machine, call: Call) -> Value:
    tensor, registered_at = receiver(vm, call), vm.at
    levels = tensor.carried.intersection(vm.stack)
    vm.history.given_gradients.add(tensor.own_node)

    def run(batching: frozenset[Level]) -> Node | None:
        maps = batching.union(level for level in levels if level.mode is Mode.VMAP)
        gradient = Tensor(vm.new_store(), [], maps, Node(), tensor.shape, "float")
        with vm.setting(at=registered_at), suppress(Raised):
            return node_of(vm.invoke(call.at(1, "hook"), gradient))
        return None

    if call.member == "register_hook" and any(level.mode is Mode.REVERSE for level in levels):
        vm.heap.set(tensor, own_node=Node(tuple(filter(None, [tensor.own_node])), pull_back=run))
    return Unknown("a handle")


@model("torch.distributed", "all_gather all_gather_into_tensor")
def _all_gather(vm: Machine, call: Call) -> Value:
    """Autograd does not see what a collective writes."""
    sent = derive(vm, gather(vm, call.get(1, "tensor") or call.at(1, "input_tensor")), call.member, is_flat=True)
    for tensor in tensors_in(call.get(0, "tensor_list") or call.at(0, "output_tensor")):
        vm.heap.set(tensor, own_node=merge(tensor.own_node, sent.own_node))
    return Unknown("a handle")


@model("torch.autograd.graph", "saved_tensors_hooks save_on_cpu")
def _saved_hooks(vm: Machine, call: Call) -> Value:
    emit_call(vm, "saved_hooks", call.member, NONE)
    return Manager(lambda body: body(NONE))
