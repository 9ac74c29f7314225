"""Branches that skip the work where a tensor is zero. The result is right there, but its gradient is lost."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tlint.machine.machine import Machine
from tlint.values.graph import LIVE, Leaf, Link, Moment, Node, Passage, in_order, upstream
from tlint.values.paths import Arm, answers, holds
from tlint.values.tensors import AUTOGRAD
from tlint.vocabulary.learning import NeverLearns
from tlint.vocabulary.transforms import Fact

from .certain import live, report
from .roles import Role, bare, role_of
from .slopes import made_by

_SIZES = ("view", "abs", "max", "amax", "sum", "norm", "count_nonzero")
_ZERO_AT_ZERO = ("view", "sin", "tan", "sinh", "tanh", "neg")
_CASTS = ("float", "double", "half")
_SMOOTH = ("mul", "sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "where", "lerp", "cross", "matrix_exp")
_SMOOTH_ROLES = (Role.COPY, Role.SUM, Role.STACK, Role.TOTAL, Role.LAYER)
#: A bound below this stands for zero.
_SMALL = 0.01


@dataclass(frozen=True, slots=True, eq=False)
class Tested:
    """The question of a branch on a tensor."""

    condition: Node
    moment: Moment


def check(vm: Machine, roots: Sequence[Node], meant_to_train: Collection[Leaf], link: Link) -> None:
    graph = list(live(vm, roots))
    paths = {node.made.arms for node in graph if node.made}
    for test in {question: None for arms in paths for question in answers(arms) if isinstance(question, Tested)}:
        for subject in upstream([test.condition], tuple(Passage), past_leaves=False):
            fact = _at_zero(test.condition, subject) if subject.leaf in meant_to_train else None
            if fact is not None and _is_skipped(roots, graph, subject, Arm(test, not fact)):
                report(vm, NeverLearns(stack=(AUTOGRAD,), op="a test", obstacle="shortcut"), test.moment, link)


def _at_zero(condition: Node | float | None, subject: Node) -> Fact:
    """Return the truth of a test for all zeros, where the subject is so. What is tested with no number is a mask."""
    name, first, second, _ = made_by(condition)
    if name in ("any", "all"):  # To ask whether any is zero is to guard against it.
        return fact if (fact := _at_zero(first, subject)) is (name == "all") else None
    if name in ("bitwise_not", "logical_not"):
        return None if (fact := _at_zero(first, subject)) is None else not fact
    if name in ("bitwise_and", "logical_and", "bitwise_or", "logical_or"):
        decisive, facts = name.endswith("or"), {_at_zero(first, subject), _at_zero(second, subject)}
        return decisive if decisive in facts else None if None in facts else not decisive
    if not (isinstance(second, float) and 0 <= second < _SMALL and _is_zero(first, subject)):
        return None
    if name in ("eq", "ne") and second == 0:
        return name == "eq"
    # A test of the sign sets a whole side apart, as `relu` does.
    is_size = isinstance(first, Node) and any(each.op in ("abs", "norm") for each in upstream([first], tuple(Passage)))
    return {"gt": False, "le": True, "lt": second > 0 or None}.get(name) if is_size else None


def _is_zero(term: Node | float | None, subject: Node) -> bool:
    while isinstance(term, Node) and term is not subject and term.op in _SIZES:
        term = term.parents[0]
    return term is subject


def _is_skipped(roots: Sequence[Node], graph: Sequence[Node], subject: Node, arm: Arm) -> bool:
    """Say whether the subject is used on that arm alone, and in a way that needs no guard against zero."""
    inside = {node for node in graph if node.made and holds(arm, node.made.arms)}
    ordered = in_order(graph)
    derived, sloped = _dependents(ordered, subject)
    outside = set(roots) - inside
    for node in reversed(ordered):
        if node in outside and node.passage is Passage.OPEN:
            outside.update(each for each in node.parents if each not in inside)
    # Without a join, the other arm raises.
    joins = (node for node in outside & sloped if node.choice)
    goes_on = any(len(derived.intersection(node.parents)) == 1 for node in joins)
    uses = derived.intersection(upstream(inside, LIVE))
    return goes_on and subject not in outside and all(_is_smooth(node, derived) for node in uses)


def _dependents(graph: Sequence[Node], subject: Node) -> tuple[set[Node], set[Node]]:
    """Return what is computed from the subject, and the part of that whose true slope at zero is not zero anyway."""
    derived, sloped, vanishing = {subject}, {subject}, {subject}
    for node in graph:
        if node.passage is not Passage.OPEN or derived.isdisjoint(node.parents):
            continue
        derived.add(node)
        name, zeros = bare(node.op), sum(each in vanishing for each in made_by(node)[1:3])
        if (zeros and name == "mul") or (name in _ZERO_AT_ZERO and node.parents[0] in vanishing):
            vanishing.add(node)
        is_level = zeros > 1 if name == "mul" else name in ("cos", "cosh") and node.parents[0] in vanishing
        if not is_level and not sloped.isdisjoint(node.parents):
            sloped.add(node)
    return derived, sloped


def _is_smooth(node: Node, derived: Collection[Node]) -> bool:
    """A pole shows why zero is set apart. So does a selection, a cast or a loss: there it marks what is missing."""
    if node.is_guess or node.op == "index" or node.op in _CASTS:
        return False
    if node.op == "div":
        return made_by(node)[2] not in derived
    return bare(node.op) in _SMOOTH or role_of(node.op) in _SMOOTH_ROLES
