"""Walks values that are nested in tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from tlint.vocabulary.transforms import Stack

from .flow import Node, merge
from .heap import Heap
from .kinds import ITEMS, Dict, Instance, Items, Plain, Seq, Slice, Union, Unknown, Value
from .tensors import Tensor

_DEEPEST = 6


def leaves(value: Value, depth: int = _DEEPEST) -> Iterator[Value]:
    if isinstance(value, Seq):
        parts: Iterable[Value] = value.items.all
    elif isinstance(value, Dict):
        parts = list(value.state.values())
    elif isinstance(value, Union):
        parts = value.options
    elif isinstance(value, Slice):
        parts = value.bounds
    elif isinstance(value, Instance) and value.payload:
        parts = [value.payload]
    else:
        yield value
        return
    if depth:
        for part in parts:
            yield from leaves(part, depth - 1)


def tensors_in(*values: Value) -> list[Tensor]:
    return [leaf for value in values for leaf in leaves(value) if isinstance(leaf, Tensor)]


def node_of(*values: Value) -> Node | None:
    return merge(
        *(leaf.node for value in values for leaf in leaves(value) if isinstance(leaf, Tensor | Plain | Unknown))
    )


def map_leaves(
    heap: Heap, stack: Stack, value: Value, change: Callable[[Value], Value], depth: int = _DEEPEST
) -> Value:
    """Return a copy of the containers, made under `stack`, with each leaf changed."""

    def mapped(part: Value) -> Value:
        return map_leaves(heap, stack, part, change, depth - 1)

    if not depth:
        return Unknown("a deeply nested value")
    if isinstance(value, Seq):
        state, items = heap.new_store(stack), value.items
        state[ITEMS] = Items(tuple(map(mapped, items.known)), items.rest and mapped(items.rest))
        return Seq(value.kind, state)
    if isinstance(value, Dict):
        state = heap.new_store(stack)
        state.update({key: mapped(item) for key, item in list(value.state.items())})
        return Dict(state, value.factory)
    if isinstance(value, Union):
        return Union(tuple(map(mapped, value.options)))
    if isinstance(value, Instance) and value.payload:
        payload = mapped(value.payload)
        return replace(value, payload=payload) if isinstance(payload, Seq | Dict) else payload
    return change(value)
