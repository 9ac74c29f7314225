"""`copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

from dataclasses import replace

from tlint.machine.machine import Machine
from tlint.machine.registry import model
from tlint.tensors.escapes import copy_memory
from tlint.tensors.presumed import copy_of_unknown
from tlint.values.graph import Leaf, Node, guess
from tlint.values.heap import Store
from tlint.values.kinds import ITEMS, Call, Dict, Instance, Items, Method, Seq, Union, Unknown, Value
from tlint.values.tensors import Tensor


@model("copy", "copy")
def _copy(vm: Machine, call: Call) -> Value:
    return _Copier(vm, is_deep=False).copy(call.at(0))


@model("copy", "deepcopy")
def _deepcopy(vm: Machine, call: Call) -> Value:
    copy_memory(vm, call.at(0), call.name)
    return deep_copy(vm, call.at(0))


def deep_copy(vm: Machine, value: Value) -> Value:
    return _Copier(vm, is_deep=True).copy(value)


class _Copier:
    def __init__(self, vm: Machine, *, is_deep: bool) -> None:
        self._vm = vm
        self._is_deep = is_deep
        self._copies: dict[Value, Value] = {}

    def copy(self, value: Value) -> Value:
        if value in self._copies:
            return self._copies[value]
        store = self._vm.new_store()
        if isinstance(value, Instance):
            instance = self._copies[value] = Instance(value.cls, store, built_at=value.built_at)
            self._fill(store, value.attributes)
            payload = value.payload and self.copy(value.payload)
            instance.payload = payload if isinstance(payload, Seq | Dict) else None
        elif isinstance(value, Dict):
            self._copies[value] = Dict(store, value.factory)
            self._fill(store, value.state)
        elif isinstance(value, Seq):
            store[ITEMS] = items = value.items
            self._copies[value] = Seq(value.kind, store)
            store[ITEMS] = Items(tuple(map(self._part, items.known)), items.rest and self._part(items.rest))
        elif isinstance(value, Tensor) and self._is_deep:
            store.update(value.state)
            leaf = Leaf(made=self._vm.moment(), is_copy=True) if value.leaf else None
            node = Node(leaf=leaf) if leaf else guess(value.own_node)
            self._copies[value] = replace(
                value, state=store, overwrites=[], own_node=node, leaf=leaf, received=frozenset(), inferred=None
            )
        elif isinstance(value, Unknown) and self._is_deep:
            self._copies[value] = copy_of_unknown(self._vm, value)
        elif isinstance(value, Union):
            return Union(tuple(map(self.copy, value.options)), value.why)
        elif isinstance(value, Method) and self._is_deep:
            return Method(value.function, self.copy(value.receiver))
        return self._copies.get(value, value)

    def _part(self, value: Value) -> Value:
        return self.copy(value) if self._is_deep else value

    def _fill(self, target: Store, source: Store) -> None:
        target.update({key: self._part(value) for key, value in list(source.items())})
