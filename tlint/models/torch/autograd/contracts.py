"""Whether a custom function that is differentiated keeps to what autograd asks of it.

Its `forward` and `backward` are rehearsed on stand-ins with gradients on, so that the graph shows what uses what.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tlint.gradients.certain import is_real_leaf, leads_to, live, report, way_from, ways_to
from tlint.machine.history import Change
from tlint.machine.instances import modelled_instance
from tlint.machine.machine import Machine
from tlint.syntax import ir
from tlint.tensors.operands import fresh, make_leaf
from tlint.values.graph import Link, Moment, Node, Overwrite, Passage
from tlint.values.kinds import NONE, Builtin, Call, Const, Function, Instance, Seq, Unknown, Value, from_fact
from tlint.values.tensors import AUTOGRAD, Tensor
from tlint.values.trees import node_of, tensors_in
from tlint.vocabulary.events import DataWrite, Write
from tlint.vocabulary.training import FunctionContract, FunctionProblem
from tlint.vocabulary.transforms import Fact, Stack

from .rehearsal import rehearsal

CONTEXT = "torch.autograd.FunctionCtx"
SAVED, CONSTANT = ("save_for_backward",), ("mark_non_differentiable",)
#: They may return their argument itself.
_ALIASES = ("contiguous", "to", "type", "type_as", "float", "double", "half", "cpu", "cuda")


@dataclass(eq=False)
class _Rehearsed:
    """What one run of `forward` and `backward` left."""

    inputs: list[Value]
    context: Instance
    output: Value = NONE
    gradients: list[Tensor] = field(default_factory=list)
    result: Value | None = None
    #: The attributes of `ctx` that hold an output at the end.
    cycles: list[Change] = field(default_factory=list)
    #: What `backward` wrote to each gradient and input.
    writes: dict[Tensor, Overwrite] = field(default_factory=dict)
    backward_began: int = 0

    def is_source(self, node: Node) -> bool:
        """Say whether it is the node of an input that needs a gradient."""
        return bool(node.leaf) and any(node is each.own_node for each in tensors_in(*self.inputs))


@dataclass(eq=False)
class Application:
    """One call of `apply`."""

    vm: Machine
    name: str
    forward: Value
    setup_context: Value | None
    backward: Value
    arguments: Call
    node: Node
    moment: Moment
    outputs: list[Node] = field(default_factory=list)

    def differentiated(self, link: Link, nodes: Sequence[Node]) -> None:
        if not (run := self._rehearse("once")):
            return
        vm, function = self.vm, _function(self.backward)
        self._judge_count(run, link)
        kinds = [each.kind for each in function.code.parameters] if function else ["*"]
        if function and "*" not in kinds and (taken := kinds.count("positional") - 1) < len(run.gradients):
            moment = replace(self._at_return(), at=function.code.at)
            self._report("arity", "backward", moment, link, counts=(len(run.gradients), taken))
        for change in run.cycles[:1]:
            self._report("output_on_ctx", "forward", change.moment, link)
        for tensor, write in run.writes.items():
            if tensor in run.gradients:
                moment = replace(self.moment, at=write.occurrence.at, trace=write.occurrence.trace)
                self._report("writes_gradient", "backward", moment, link, matters=self._shares_gradient(nodes))
            else:
                self._judge_overwrite(self.arguments.positional[run.inputs.index(tensor)], write, link)
        result = node_of(run.result or NONE)
        if function and result and ignores_arguments(function) and leads_to(vm, [result], run.is_source):
            is_scaled = any(user.op not in ("sum", "add", "view", "") for user in _users(self.outputs, nodes))
            self._report("ignores_gradient", "backward", self._at_return(), link, matters=is_scaled or None)

    def differentiated_twice(self, link: Link) -> None:
        if isinstance(self.backward, Builtin):
            self._report("once_differentiable", "apply", self.moment, link)
        elif (run := self._rehearse("twice")) and (result := node_of(run.result or NONE)):
            if moment := _intermediate(self.vm, run, result):
                self._report("intermediate", "backward", moment, link)
            elif moment := _detached_copy(self.vm, run, result):
                self._report("detached", "backward", moment, link)

    def _rehearse(self, occasion: str) -> _Rehearsed | None:
        vm, run = self.vm, None
        vm.history.rehearsals[self.moment.at, self.backward, occasion] += 1
        if vm.history.rehearsals[self.moment.at, self.backward, occasion] > 2 or self.arguments.more:
            return None
        with rehearsal(vm) as changes, vm.setting(grad_enabled=True):
            vm.at, vm.trace = self.moment.at, self.moment.trace
            inputs = [_stand_in(vm, each) for each in self.arguments.positional]
            run = _Rehearsed(inputs, context := modelled_instance(vm, CONTEXT))
            context.attributes["needs_input_grad"] = vm.seq("tuple", map(_needs_gradient, inputs))
            given = inputs if self.setup_context else [context, *inputs]
            run.output = vm.call(self.forward, self.arguments.with_positional(given))
            if self.setup_context:
                vm.invoke(self.setup_context, context, vm.seq("tuple", inputs), run.output)
            self._rehearse_backward(run)
            outputs = [each for each in tensors_in(run.output) if each.own_node and each.carried and each not in inputs]
            for change in changes if CONSTANT not in context.attributes else ():
                is_kept = change.store is context.attributes and change.store.get(change.key) is change.new
                run.cycles += [change] if is_kept and change.new in outputs else []
        return run

    def _rehearse_backward(self, run: _Rehearsed) -> None:
        vm, outputs = self.vm, run.output.items if isinstance(run.output, Seq) else None
        run.context.attributes["saved_tensors"] = run.context.attributes.get(SAVED) or vm.seq("tuple", ())
        run.gradients = [fresh(vm, None, "float") for _ in (outputs.known if outputs else [run.output])]
        is_open = outputs.rest if outputs else not isinstance(run.output, Tensor)
        untouched = [each for each in run.inputs if isinstance(each, Tensor) and not each.overwrites]
        run.backward_began = vm.moment().time
        run.result = vm.call(self.backward, Call([run.context, *run.gradients], more=fresh(vm) if is_open else None))
        for tensor in (*run.gradients, *untouched):
            for write in [each for each in tensor.overwrites if each.occurrence.arms == vm.arms][:1]:
                run.writes[tensor] = write

    def _judge_count(self, run: _Rehearsed, link: Link) -> None:
        result, expected = run.result, len(run.inputs)
        if expected + (not self.setup_context) < _required(self.forward):  # Torch would not have come this far.
            return
        if isinstance(result, Seq) and result.kind == "tuple" and not result.items.rest:
            returned = result.items.known
        elif isinstance(result, Tensor) and not (result.own_node and result.own_node.is_guess):
            returned = (result,)
        else:
            return
        if len(returned) < expected or any(isinstance(each, Tensor) for each in returned[expected:]):
            self._report("count", "backward", self._at_return(), link, counts=(expected, len(returned)))
        elif any(isinstance(a, Const) and isinstance(b, Tensor) for a, b in zip(run.inputs, returned, strict=False)):
            self._report("non_tensor", "backward", self._at_return(), link)

    def _shares_gradient(self, nodes: Sequence[Node]) -> Fact:
        """Say whether the gradient of an output is also that of something else."""
        for user in _users(self.outputs, nodes):
            operation, others = user.operation, [each for each in user.parents if each not in self.outputs]
            if operation and operation.name == "add" and leads_to(self.vm, others, is_real_leaf):
                return True
        return None

    def _judge_overwrite(self, given: Value, write: Overwrite, link: Link) -> None:
        """The operations before this one have yet to read what they saved."""
        event = write.occurrence.event
        if not (isinstance(given, Tensor) and isinstance(event, Write | DataWrite)):
            return
        for node in live(self.vm, self.node.parents):
            for saved in node.saved:
                if saved.overwrites is given.overwrites and not (given.is_part or saved.is_partial):
                    moment = replace(self.moment, at=write.occurrence.at, trace=write.occurrence.trace)
                    spoilt = replace(event, stack=(AUTOGRAD,), saved=True)
                    spoilt = replace(spoilt, saved_by=saved.by, recorded=False) if isinstance(spoilt, Write) else spoilt
                    report(self.vm, spoilt, moment, link, (saved.at, f"`{saved.by}` saves the tensor"))

    def _at_return(self) -> Moment:
        return at_return(self.backward, self.moment)

    def _report(
        self,
        problem: FunctionProblem,
        method: str,
        moment: Moment,
        link: Link,
        counts: tuple[int, int] = (0, 0),
        matters: Fact = None,
    ) -> None:
        event = FunctionContract(
            stack=(AUTOGRAD,),
            op=f"{self.name}.{method}",
            reaches_result=True,
            problem=problem,
            expected=counts[0],
            returned=counts[1],
            matters=matters,
        )
        report(self.vm, event, moment, link)


def _intermediate(vm: Machine, run: _Rehearsed, result: Node) -> Moment | None:
    """Find a value that `forward` computed from the inputs, that is no output, and that `backward` computes with."""
    later = [node for node in live(vm, [result]) if node.born > run.backward_began]
    handed = {parent for node in later for parent in node.parents}.difference(later)
    handed -= {each.own_node for each in tensors_in(run.output)}
    handed &= ways_to(vm, [result], run.is_source).keys()
    lost = {node for node in handed if node.operation and node.operation.name not in _ALIASES}
    way = way_from(ways_to(vm, [result], lost.__contains__), [result])
    return way[-1].made if way else None


def _detached_copy(vm: Machine, run: _Rehearsed, result: Node) -> Moment | None:
    copies = (node.parents[0] for node in live(vm, [result]) if node.leaf and node.parents)
    return next((each.made for each in copies if each.op == "detach" and any(map(run.is_source, each.parents))), None)


def _function(method: Value) -> Function | None:
    inner = method.wrapped if isinstance(method, Builtin) else method
    return inner if isinstance(inner, Function) else None


def _required(method: Value) -> int:
    function = _function(method)
    return sum(each.kind == "positional" and not each.default for each in function.code.parameters) if function else 0


def at_return(method: Value, call: Moment) -> Moment:
    """Return the moment of a method's last statement, when autograd has called it for this `apply`."""
    function = _function(method)
    if not (function and function.code.body):
        return call
    return replace(
        call, at=function.code.body[-1].at, trace=Link(call.trace, call.at, f"leads to `{function.code.name}`")
    )


def ignores_arguments(function: Function) -> bool:
    """Say whether a `backward` or a `jvp` reads none of its parameters after `ctx`."""
    given = {each.name for each in function.code.parameters[1:]}
    return bool(given) and given.isdisjoint(ir.names_read(function.code))


def judge_jvp(vm: Machine, name: str, jvp: Value, result: Value, stack: Stack) -> None:
    if isinstance(jvp, Function) and ignores_arguments(jvp) and isinstance(result, Tensor) and result.own_node:
        event = FunctionContract(stack=stack, op=f"{name}.jvp", problem="ignores_gradient", matters=True)
        report(vm, event, at_return(jvp, vm.moment()))


def _stand_in(vm: Machine, value: Value) -> Value:
    if not isinstance(value, Tensor):
        return Unknown(value.what, why=value.why) if isinstance(value, Unknown) else value
    tensor = fresh(vm, value.shape, value.dtype)
    return make_leaf(vm, tensor) if AUTOGRAD in value.carried else tensor


def _needs_gradient(value: Value) -> Value:
    return from_fact(True if isinstance(value, Tensor) and value.leaf else False if isinstance(value, Const) else None)


def _users(outputs: Sequence[Node], nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if node.passage is Passage.OPEN and any(each in outputs for each in node.parents)]
