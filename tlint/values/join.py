"""The one join: a value, or a fact, that stands for either of two."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from .graph import Node, PossibleAlias
from .heap import Heap
from .kinds import (
    ITEMS,
    REST,
    Const,
    Dict,
    External,
    Instance,
    Items,
    Method,
    Plain,
    Seq,
    Union,
    Unknown,
    Value,
    options,
    pending_in,
    why_of,
)
from .paths import Arm, Why
from .tensors import AUTOGRAD, Shape, Tensor, Written

T = TypeVar("T")
_MOST_OPTIONS = 6
#: What a union of more options becomes.
ONE_OF_MANY = "one of many values"
_DEEPEST = 4
_NUMBERS = {"int", "float", "number"}


class Fork(NamedTuple):
    """What a joined value is on an arm, and on the other one."""

    arm: Arm
    first: Value
    second: Value
    #: The joined value's own node. Once a write has changed that, the fork no longer describes it.
    node: Node | None


def join_shapes(left: Shape, right: Shape) -> Shape:
    if left is None or right is None or len(left) != len(right):
        return None
    return tuple(a if a == b else None for a, b in zip(left, right, strict=True))


def _agreed(left: T, right: T) -> T | None:
    return left if left == right else None


def _either(left: T, right: T) -> T:
    return left or right


def _gathered(left: tuple[T, ...], right: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(left + right))


#: The join of each fact that `Heap.set` may change, but for nodes. Each errs towards silence, except that a level
#: which carries a tensor on one arm does carry it on a real path.
FACTS: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("own_levels", "carried", "received", "promised"), operator.or_),
    **dict.fromkeys(("length_hidden_from", "grad_enabled", "inference", "fuses_attention", "dynamo"), operator.and_),
    **dict.fromkeys(("dtype", "numbers", "pull_back"), _agreed),
    **dict.fromkeys(("leaf", "leak", "role", "consumed", "has_gradient", "is_inspected", "is_container"), _either),
    **dict.fromkeys(("differentiated_at", "updated_at"), max),
    **dict.fromkeys(("hidden_by", "blamed", "parents"), _gathered),
    "is_presumed": _either,
    "shape": join_shapes,
    "default_dtype": lambda left, right: left if left is right else Unknown("a dtype"),
}


@dataclass(slots=True)
class Join:
    """Joins what an arm left, which comes first, with what the other arm left."""

    heap: Heap
    arm: Arm = field(default_factory=lambda: Arm(object(), True))
    why: Why = Why.DATA
    #: Where to note the joined values, if a later test may ask the same question.
    forks: dict[Value, Fork] | None = None

    def all(self, values: Iterable[Value], depth: int = 0) -> Value | None:
        result = None
        for value in values:
            result = value if result is None else self.values(result, value, depth)
            if isinstance(result, Unknown) and result.what == ONE_OF_MANY and result is not value:
                break  # The last few must not seem to be the only ones.
        return result

    def facts(self, name: str, left: Any, right: Any) -> Any:
        return self._nodes(left, right) if name in ("node", "own_node") else FACTS[name](left, right)

    def values(self, left: Value, right: Value, depth: int = 0) -> Value:
        if left is right:
            return left
        if not (isinstance(left, Union) or isinstance(right, Union)):
            return self._alike(left, right, depth) or self._forked(Union((left, right), self.why), left, right)
        merged = list(options(left))
        for new in options(right):
            for position, old in enumerate(merged):
                if both := self._alike(old, new, depth):
                    merged[position] = both
                    break
            else:
                merged.append(new)
        if len(merged) > _MOST_OPTIONS:
            return Unknown(ONE_OF_MANY)
        if len(merged) == 1:
            return merged[0]
        union = Union(tuple(merged), max([self.why, *[each.why for each in (left, right) if isinstance(each, Union)]]))
        is_choice = self.forks is not None and {*options(left), *options(right)}.issuperset(merged)
        return self._forked(union, left, right) if is_choice else union

    def _forked(self, joined: Plain | Unknown | Tensor | Union, left: Value, right: Value) -> Value:
        if self.forks is not None:
            self.forks[joined] = Fork(self.arm, left, right, None if isinstance(joined, Union) else joined.node)
        return joined

    def _nodes(self, left: Node | None, right: Node | None) -> Node | None:
        return left if left is right else Node((left or Node(), right or Node()), choice=self.arm)

    def _alike(self, left: Value, right: Value, depth: int) -> Value | None:
        """Return one value for two of the same kind, or `None` when they must stay apart."""
        if left is right:
            return left
        if isinstance(left, (Const, Plain)):
            return self._scalars(left, right) if isinstance(right, (Const, Plain)) else None
        if type(left) is not type(right) and not isinstance(left, Items):
            return None
        if isinstance(left, Tensor) and isinstance(right, Tensor):
            return self._forked(self._tensors(left, right), left, right)
        if isinstance(left, Unknown) and isinstance(right, Unknown):
            node, carried = self._nodes(left.node, right.node), left.carried | right.carried
            return self._forked(Unknown(left.what, node, why_of(left, right), carried), left, right)
        if isinstance(left, Written) and isinstance(right, Written):
            node = self._nodes(left.node, right.node)
            return Written(left.carried | right.carried, node, left.certain and right.certain)
        if isinstance(left, External) and isinstance(right, External):
            return left if left.name == right.name else None
        if isinstance(left, Method) and isinstance(right, Method):
            return left if left.function is right.function and left.receiver is right.receiver else None
        if isinstance(left, Items) and isinstance(right, Items):
            return self._items(left, right, depth)
        return self._containers(left, right, depth + 1) if depth < _DEEPEST else None

    def _containers(self, left: Value, right: Value, depth: int) -> Value | None:
        if pending_in(left) or pending_in(right):
            return None
        if isinstance(left, Seq) and isinstance(right, Seq) and left.kind == right.kind:
            state = self.heap.new_store(max(left.state.stack, right.state.stack, key=len))
            state[ITEMS] = self._items(left.items, right.items, depth)
            return Seq(left.kind, state)
        if isinstance(left, Dict) and isinstance(right, Dict):
            state = self.heap.new_store(max(left.state.stack, right.state.stack, key=len))
            for key, value in {**left.state, **right.state}.items():
                state[key] = self.values(left.state.get(key, value), value, depth)
            if left.state.keys() != right.state.keys() and (rest := Join(self.heap).all(state.values(), depth)):
                state[REST] = rest
            return Dict(state, left.factory)
        if isinstance(left, Instance) and isinstance(right, Instance) and left.cls is right.cls:
            payload = left.payload and right.payload and self._containers(left.payload, right.payload, depth)
            return replace(left, payload=payload) if isinstance(payload, Seq | Dict) else None
        return None

    def _items(self, left: Items, right: Items, depth: int) -> Items:
        known = tuple(self.values(a, b, depth) for a, b in zip(left.known, right.known, strict=False))
        return Items(known, Join(self.heap).all((*left.all[len(known) :], *right.all[len(known) :]), depth))

    def _scalars(self, left: Const | Plain, right: Const | Plain) -> Value | None:
        if isinstance(left, Const) and isinstance(right, Const) and type(left.value) is type(right.value):
            if left.value == right.value:
                return left
            if type(left.value) is str:
                return None  # A choice between names decides later branches.
        kinds = {each.kind if isinstance(each, Plain) else type(each.value).__name__ for each in (left, right)}
        if not (kinds <= _NUMBERS or (len(kinds) == 1 and "NoneType" not in kinds)):
            return None
        first, second = (each if isinstance(each, Plain) and each.hint != "length" else _BARE for each in (left, right))
        node, carried = self._nodes(first.node, second.node), first.carried | second.carried
        joined = Plain(
            kinds.pop() if len(kinds) == 1 else "number", node, carried, why=max(self.why, why_of(left, right))
        )
        joined.varies = first.varies if first.varies is second.varies else None
        return self._forked(joined, left, right)

    def _tensors(self, left: Tensor, right: Tensor) -> Tensor:
        """A fact that makes a write faulty must hold of both; a level that carries either carries the result."""
        shares = left.state is right.state
        # A parameter stays one beside another, or beside a constant.
        trained = [each for each in (left, right) if AUTOGRAD in each.carried] or [left, right]
        return Tensor(
            left.state if shares else self.heap.new_store(max(left.state.stack, right.state.stack, key=len)),
            left.overwrites
            if left.overwrites is right.overwrites
            else PossibleAlias(left.overwrites, right.overwrites),
            left.carried | right.carried,
            self._nodes(left.node, right.node),
            join_shapes(left.shape, right.shape),
            _agreed(left.dtype, right.dtype),
            left.certain and right.certain,
            left.received & right.received if shares else frozenset(),
            leaf=trained[0].leaf if trained[-1].leaf else None,
            role=_agreed(trained[0].role, trained[-1].role),
            is_strided=left.is_strided or right.is_strided,
            presumed=left.presumed or right.presumed,
            leak=max(left.leak, right.leak, key=lambda leak: leak.time) if left.leak and right.leak else None,
            cls=_agreed(left.cls, right.cls),
            attributes=left.attributes if left.cls is right.cls else None,
        )


_BARE = Plain("number")
