"""The attributes and lists that a function finds as the last call left them. A graph does not keep those."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from tlint.machine.machine import Machine
from tlint.syntax import ir
from tlint.tensors.module_tree import is_module
from tlint.values.graph import Node, Occurrence, Passage, upstream
from tlint.values.heap import Store
from tlint.values.kinds import Call, Instance, Seq, Value, options
from tlint.values.tensors import Tensor
from tlint.values.varying import Freeze, Recording, Slot, Source, Varying
from tlint.vocabulary.capture_events import Specialized, StateChange
from tlint.vocabulary.events import LimitedOperator
from tlint.vocabulary.transforms import Level, Mode, Operand

from .freezing import scalar_kind, specialize, tagged, varies

_RECURRENT = ("nn.LSTM", "nn.GRU", "nn.RNN")
_GROWING = ("builtins.list.append", "builtins.list.extend")
_SHRINKING = ("builtins.list.clear", "builtins.list.pop", "builtins.list.popleft")


def _source(owner: Instance, name: str) -> Source:
    return Source("attribute", (owner, name))


def read(vm: Machine, recording: Recording, owner: Instance, name: str, value: Value) -> Value:
    if name not in owner.attributes or recording.level in owner.attributes.stack:
        return value
    _touch_recurrent(vm, recording.level, value)
    kind, source = scalar_kind(value), _source(owner, name)
    is_first = source not in recording.slots
    slot = recording.slots.setdefault(source, Slot())
    if not is_first and not slot.reads:
        return value
    if kind in ("int", "float") and not slot.writes:
        if not is_first:
            return slot.reads[0]
        recording.inputs[source] = value
        value = tagged(value, Varying(frozenset([source]), frozen=(slot.number,)))
        if kind == "int" and is_module(owner) and recording.level.mode is Mode.COMPILE:
            specialize(vm, Varying.of(source), name, "attribute")
    elif kind == "str" and is_first and recording.level.mode is Mode.COMPILE:
        recording.inputs[source] = value
        specialize(vm, Varying.of(source), name, "attribute")
    for each in options(value):
        if isinstance(each, Tensor) and not each.own_node and recording.level.mode is not Mode.COMPILE:
            vm.heap.set(each, own_node=Node())  # So that the result can show that it came from here.
    slot.reads.append(value)
    return value


def _touch_recurrent(vm: Machine, level: Level, value: Value) -> None:
    """Dynamo breaks where it first meets such a layer. That is not yet a call, so it cannot resume."""
    if level.mode is Mode.COMPILE and level.fullgraph is False and isinstance(value, Instance):
        for name in _RECURRENT:
            if f"torch.{name}" in value.cls.ancestry:
                with vm.unresumable():
                    vm.emit(
                        LimitedOperator(stack=vm.stack, op=name, operator=name, limits=frozenset(), value=Operand())
                    )


def write(vm: Machine, recording: Recording, owner: Instance, name: str, value: Value) -> None:
    if recording.level in owner.attributes.stack or value is owner.attributes.get(name):
        return
    source, varying = _source(owner, name), varies(value)
    slot = recording.slots.setdefault(source, Slot())
    op = _operator_of(vm.statement) if varying and source in varying.sources else None
    earlier, slot.operator = slot.operator, op
    if {earlier, op} == {"add", "sub"}:  # A depth goes up and down again, and ends as it began.
        slot.writes.clear()
        slot.operator = None
        _blame(recording, source, None)
        return
    kind: Literal["tensor", "buffer", "number", "other"] = "number" if op else "other"
    if isinstance(value, Tensor):
        kind = "buffer" if ("buffer", name) in owner.attributes else "tensor"
    occurrence = vm.emit(StateChange(stack=vm.stack, op=name, kind=kind))
    if slot.reads:
        slot.writes.append((occurrence, value))
    if is_module(owner):
        _count(vm, recording, source, name, op, value)


def global_changed(vm: Machine, recording: Recording, home: Store, name: str, old: Value) -> None:
    recording.inputs.setdefault(source := Source("attribute", (id(home), name)), old)
    _count(vm, recording, source, name, _operator_of(vm.statement), old)


def _count(vm: Machine, recording: Recording, source: Source, name: str, op: str | None, value: Value) -> None:
    if op in ("add", "sub") and scalar_kind(value) == "int" and recording.level.mode is Mode.COMPILE:
        _blame(recording, source, vm.emit(Specialized(stack=vm.stack, op=name, what="counter")))


def _blame(recording: Recording, source: Source, change: Occurrence | None) -> None:
    """Let the line that changes something answer for it, and not those that read it."""
    recording.freezes[:] = [each for each in recording.freezes if each.varying.sources != {source}]
    if change:
        recording.freezes.append(Freeze(change, Varying.of(source), is_used=True))


def _operator_of(statement: ir.Stmt | None) -> str | None:
    value = statement.value if isinstance(statement, ir.Assign) else statement
    return value.op if isinstance(value, ir.AugAssign | ir.Binary) else None


def list_passed(vm: Machine, name: str, call: Call) -> None:
    """Note what is done to a list that is older than the graph: it grows, is cut back, or goes into a tensor."""
    recording, items = vm.recording, call.at(0)
    if not (recording and isinstance(items, Seq) and items.kind == "list") or recording.level in items.state.stack:
        return
    source = Source("attribute", items)
    slot = recording.slots.setdefault(source, Slot())
    if name in _SHRINKING:
        slot.writes.clear()
        recording.inputs[source] = None
        _blame(recording, source, None)
    elif name in _GROWING:
        occurrence = vm.emit(StateChange(stack=vm.stack, op=".append()", kind="list"))
        if recording.inputs.setdefault(source, len(items.items.known)) is not None and not slot.writes:
            slot.writes.append((occurrence, items))
            _blame(recording, source, vm.emit(Specialized(stack=vm.stack, op=".append()", what="list")))
    elif name in ("torch.cat", "torch.stack", "builtins.sum"):
        slot.reads.append(items)


def judge_changes(vm: Machine, recording: Recording, result: Node | None) -> None:
    """Judge the writes whose old value the result depends on."""
    written = [slot for slot in recording.slots.values() if slot.writes and slot.reads]
    behind = set(upstream(filter(None, [result]), tuple(Passage))) if written else set()
    for slot in written:
        occurrence, value = slot.writes[-1]
        event = occurrence.event
        if isinstance(event, StateChange) and _feeds_back(slot, event, value, behind):
            vm.log.judge(occurrence, replace(event, feeds_back=True))


def _feeds_back(slot: Slot, change: StateChange, new: Value, behind: set[Node]) -> bool:
    if not isinstance(new, Tensor):
        return change.kind == "list" or (change.kind == "number" and slot.number.is_used)
    olds = {each.own_node for value in slot.reads for each in options(value) if isinstance(each, Tensor)}
    sources = list(upstream(filter(None, [new.node]), tuple(Passage)))
    # A cache, or a tensor that is moved to another device, comes out the same in the next call.
    is_new = any(
        node.op == "input" or (node.op in ("add", "sub") and olds.intersection(node.parents)) for node in sources
    )
    return is_new and not behind.isdisjoint(olds - {new.own_node})
