"""Operators that the source itself shows to be differentiated where their slope is infinite."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from tlint.machine.machine import Machine
from tlint.values.graph import Node, Passage
from tlint.vocabulary.training import InfiniteSlope, SlopeEvidence

from .certain import is_real_leaf, leads_to

Term = Node | float | None

_POLES = ("log", "log2", "log10", "reciprocal")
_ARCS = ("acos", "arccos", "asin", "arcsin")
_CLAMPS = ("clamp", "clip")
#: They change no value.
_COPIES = ("to", "type_as", "type", "float", "double", "clone", "contiguous")
_RESHAPES = ("view", "reshape", "unsqueeze", "squeeze", "expand", "expand_as", "view_as", *_COPIES)
#: Their result keeps away from the pole, or their own backward drops the gradient there.
_SAFE = frozenset(
    {*_CLAMPS, "clamp_min", "relu", "F.relu", "where", "masked_fill", "max", "maximum", "exp", "F.softplus", "sigmoid"}
    | {"softmax", "F.softmax", "cdist", "std", "F.pairwise_distance"}
)
_NORMS = ("norm", "linalg.norm", "linalg.vector_norm")
_OPPOSITE = {"gt": "le", "ge": "lt", "lt": "ge", "le": "gt", "eq": "ne", "ne": "eq"}
_MIRRORED = {"gt": "lt", "ge": "le", "lt": "gt", "le": "ge", "eq": "eq", "ne": "ne"}
#: A mask with a threshold below this is there to avoid the pole at zero.
_SMALL = 0.01
#: One above this is there to avoid an overflow.
_LARGE = 10
_MOST_NODES = 300


def judge(vm: Machine, node: Node) -> None:
    """Look at a differentiated operation that has just run."""
    name, first, second, third = made_by(node)
    if name in _ARCS and (clamp := made_by(first))[0] in _CLAMPS and (clamp[2] == -1 or clamp[3] == 1):
        _mark(vm, node, "clamped")
    elif _is_root(node) and (evidence := _at_zero(first)):
        _mark(vm, node, evidence)
    elif name == "nan_to_num":
        _judge_replaced(vm, first)
    elif name == "where":
        _judge_masked(vm, first, second, is_kept=True)
        _judge_masked(vm, first, third, is_kept=False)
    elif name == "masked_fill":
        _judge_masked(vm, second, first, is_kept=False)
    elif name == "mul":
        _judge_masked(vm, first, second, is_kept=True, only_roots=True)
        _judge_masked(vm, second, first, is_kept=True, only_roots=True)


def made_by(term: Term) -> tuple[str, Term, Term, Term]:
    """Return the operator that made a value, and its first three arguments."""
    if not (isinstance(term, Node) and term.operation):
        return "", None, None, None
    first, second, third, *_ = (*term.operation.operands, None, None, None)
    return term.operation.name, first, second, third


def _without(term: Term, names: tuple[str, ...]) -> Term:
    while (made := made_by(term))[0] in names:
        term = made[1]
    return term


def _is_root(node: Node) -> bool:
    name, _, exponent, _ = made_by(node)
    return name == "sqrt" or (name == "pow" and isinstance(exponent, float) and 0 < exponent < 1)


def _at_zero(term: Term) -> Literal["floored", "saturated", "diagonal"] | None:
    name, first, second, _ = made_by(term)
    if name in (*_CLAMPS, "clamp_min") and second == 0:
        return "floored"
    if name == "sub" and first == 1 and made_by(second)[0] in ("sigmoid", "F.sigmoid", "softmax", "F.softmax"):
        return "saturated"
    if name in ("sum", "mean") and isinstance(second, float) and (axes := _pairing_axes(_squared(first))):
        return "diagonal" if second not in axes else None
    return None


def _squared(term: Term) -> Term:
    name, first, second, _ = made_by(term)
    return first if name == "square" or (name == "pow" and second == 2) or (name == "mul" and first is second) else None


def _pairing_axes(difference: Term) -> tuple[Term, Term] | None:
    """Return the new axes of `x.unsqueeze(i) - x.unsqueeze(j)`."""
    name, *sides, _ = made_by(difference)
    one, other = (made_by(_without(side, ("expand", "expand_as"))) for side in sides)
    is_paired = name == "sub" and one[0] == other[0] == "unsqueeze" and one[1] is not None and one[1] is other[1]
    return (one[2], other[2]) if is_paired and None not in (one[2], other[2]) else None


def _judge_masked(vm: Machine, mask: Term, value: Term, *, is_kept: bool, only_roots: bool = False) -> None:
    """The value is kept, or dropped, where the mask is true. Its operators still get a zero gradient elsewhere."""
    name, tested, threshold, _ = made_by(mask := _without(mask, _RESHAPES))
    if name in ("bitwise_not", "logical_not") or (name == "sub" and tested == 1):
        inner = threshold if name == "sub" else tested
        _judge_masked(vm, inner, value, is_kept=not is_kept, only_roots=only_roots)
        return
    if tested is value and not only_roots and name == ("isfinite" if is_kept else "isnan"):
        _judge_replaced(vm, value)
    if name not in _OPPOSITE or not isinstance(value, Node):
        return
    if isinstance(tested, float):
        name, tested, threshold = _MIRRORED[name], threshold, tested
    kept_if = name if is_kept else _OPPOSITE[name]
    if not (isinstance(tested, Node) and isinstance(threshold, float)):
        return
    if not only_roots:
        _judge_bound(vm, value, tested, kept_if, threshold)
    drops_zero = {"gt": threshold >= 0, "ge": threshold > 0, "ne": threshold == 0}.get(kept_if)
    subjects = (tested, _without(tested, ("abs",)))
    for node in _computed_since(value, subjects[1]) if drops_zero else ():
        operator, first, second, _ = made_by(node)
        argument = second if operator == "div" else first
        has_pole = operator in (*_POLES, "div", "rsqrt") or (
            operator == "pow" and isinstance(second, float) and second < 0
        )
        is_singular = _is_root(node) or (has_pole and threshold < _SMALL and not only_roots)
        if is_singular and isinstance(argument, Node) and argument in subjects and _may_be_zero(argument, operator):
            _mark(vm, node, "masked")


def _judge_bound(vm: Machine, value: Node, tested: Node, kept_if: str, bound: float) -> None:
    """The value is kept on one side of a bound, and its operators fail on the other."""
    subject, is_below = _without(tested, ("abs",)), kept_if in ("lt", "le")
    if made_by(subject)[0] in _SAFE:
        return
    for node in _computed_since(value, subject):
        operator, first, _, _ = made_by(node)
        distance = ("sub", bound, subject) if is_below else ("sub", subject, bound)
        is_arc = is_below and operator in _ARCS and first is subject and 1 - _SMALL < bound <= 1
        is_root = (
            _is_root(node) and kept_if not in ("eq", "ne") and tested is subject and made_by(first)[:3] == distance
        )
        if is_below and operator == "exp" and first is subject and bound >= _LARGE:
            _mark(vm, node, "overflow")
        elif is_arc or is_root:
            _mark(vm, node, "masked")


def _judge_replaced(vm: Machine, value: Term) -> None:
    """The code expects NaNs here. The operator that makes them makes NaN gradients too."""
    name, *factors, _ = made_by(value)
    for node in factors if name == "mul" else [value]:
        operator, first, second, _ = made_by(node)
        argument = second if operator == "div" else first
        if isinstance(node, Node) and isinstance(argument, Node) and leads_to(vm, [argument], is_real_leaf):
            is_singular = _is_root(node) or operator in (*_POLES, *_ARCS, "div")
            if is_singular and _may_be_zero(argument, operator):
                _mark(vm, node, "replaced")


def _computed_since(value: Node, subject: Term) -> Iterator[Node]:
    pending, seen = [value], {value}
    for node in islice(pending, _MOST_NODES):
        if isinstance(subject, Node) and node.born > subject.born and node.passage is Passage.OPEN:
            yield node
            pending += [parent for parent in node.parents if parent not in seen]
            seen.update(node.parents)


def _may_be_zero(argument: Node, operator: str) -> bool:
    """Say whether nothing before the operator protects it."""
    while not argument.operation and argument.op == "view":
        argument = argument.parents[0]
    name, first, second, _ = made_by(source := _without(argument, _RESHAPES))
    is_shifted = name == "add" and not (isinstance(first, Node) and isinstance(second, Node))
    is_known = isinstance(source, Node) and (source.leaf or source.op) and not source.is_guess
    return bool(is_known) and not (name in _SAFE or is_shifted or (name in _NORMS and operator != "div"))


def _mark(vm: Machine, node: Node, evidence: SlopeEvidence) -> None:
    """The event is judged when a gradient comes to the node."""
    if node.operation and node.operation.levels and node.made and not node.occurrence:
        event = InfiniteSlope(stack=vm.stack, op=node.operation.name, evidence=evidence)
        with vm.setting(at=node.made.at, trace=node.made.trace):
            node.occurrence = vm.emit(event, node.operation.levels)
