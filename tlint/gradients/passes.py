"""Backward passes in their order: what each frees, and whether it comes to what an earlier one has freed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from tlint.machine.history import Pass
from tlint.machine.machine import Machine
from tlint.values.graph import Link, Moment, Node, Passage, Silence, now
from tlint.values.tensors import AUTOGRAD
from tlint.vocabulary.events import AutogradCall
from tlint.vocabulary.training import GraphReuse

from . import starved, steps
from .certain import (
    calls_of,
    handed_over,
    has_happened,
    is_real_leaf,
    leads_to,
    live,
    own_place,
    report,
    running_functions,
    way_from,
    ways_to,
)

#: They save a factor even when that is a Python number.
_SAVE_NUMBERS = ("mul", "div")


def backward_ran(
    vm: Machine,
    roots: Sequence[Node],
    inputs: Sequence[Node] | None,
    link: Link,
    *,
    frees: bool,
    is_assumed: bool = False,
) -> None:
    """Without `inputs`, the pass goes to every leaf."""
    history, this = vm.history, Pass(vm.moment(), link, roots, accumulates=inputs is None)
    history.last_pass, history.last_pass_at = this, now()
    starved.note_reached(vm, roots, link, accumulates=inputs is None)
    if vm.stack or not steps.is_early(vm):
        history.gradients_hidden_at = now()
        return
    starved.note_constant(vm, roots, link, accumulates=inputs is None)
    nodes = list(live(vm, roots))
    if inputs is not None:
        nodes = _on_the_way(nodes, inputs)
    for node in history.kept.keys() & nodes:
        history.kept.pop(node).silence = Silence.VOID
    if not history.freed.keys().isdisjoint(nodes):
        _judge_reuse(vm, this, set(nodes), is_assumed=is_assumed)
    if frees:
        history.freed.update(dict.fromkeys(nodes, this))
    if inputs is None:
        steps.backward_ran(vm, this, nodes)
        starved.note_blocked(vm, roots, link)
    for node in nodes:
        if node.on_backward:
            node.on_backward(link, nodes)


def _on_the_way(nodes: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
    """Return the nodes that a pass to these inputs runs, with the markers on them."""
    found = set(inputs)
    for node in sorted(nodes, key=lambda node: node.born):
        if node.passage is Passage.OPEN and not found.isdisjoint(node.parents):
            found.add(node)
            found.update(each for each in node.parents if each.on_backward and not each.parents)
    return [node for node in nodes if node in found and node not in inputs]


def second_order(vm: Machine, outputs: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
    """Return a node for a derivative that has a graph. A pass that comes to it differentiates the `backward`s in it."""
    if vm.stack or not vm.history.functions:
        return []
    ways = ways_to(vm, outputs, set(inputs).__contains__)
    functions = [tell for node, tell in vm.history.functions.items() if ways.get(node)]

    def tell_all(link: Link, nodes: Sequence[Node]) -> None:
        for tell in functions:
            tell(link)

    return [Node(on_backward=tell_all)] if functions else []


def saves(node: Node) -> bool:
    operation = node.operation
    if node.passage is not Passage.OPEN:
        return False
    return bool(node.saved) or bool(operation and operation.name in _SAVE_NUMBERS and operation.levels)


def _judge_reuse(vm: Machine, this: Pass, nodes: set[Node], *, is_assumed: bool) -> None:
    freed, trained = vm.history.freed, ways_to(vm, this.roots, is_real_leaf)

    def is_freed(node: Node) -> bool:
        earlier = freed.get(node)
        if not (earlier and node in nodes and saves(node) and (node in trained or node in earlier.roots)):
            return False
        # What is made on an arm that has ended may stand for many tensors, as the items of a comprehension do.
        return has_happened(vm, earlier.moment) and has_happened(vm, node.made)

    way = way_from(ways_to(vm, this.roots, is_freed), this.roots)
    if not way:
        return
    earlier = freed[way[-1]]
    if not leads_to(vm, earlier.roots, lambda node: node is way[-1]) or _has_other_code(vm, earlier):
        return
    is_later = way[0].born > earlier.moment.time
    if is_later and vm.history.state_hidden_at > earlier.moment.time:
        return
    made = [(node, node.made) for node in way if node.made]
    for (_, user), (node, moment) in pairwise([(way[0], this.moment), *made]):
        if (node.born < earlier.moment.time) if is_later else node in freed:
            event = GraphReuse(
                stack=(AUTOGRAD,), op="a tensor", across_steps=_places(earlier.moment) == _places(this.moment)
            )
            origin = own_place(vm, earlier.moment), "an earlier pass frees the graph"
            is_attribute = next(running_functions(moment), "") == "__init__"
            place = moment if is_attribute else handed_over(vm, moment, user)
            inner = None if place.at is moment.at else (own_place(vm, moment), "the tensor is computed")
            # No loop in the source shows how an assumed step comes to it.
            use = (own_place(vm, user), "the next step computes with it") if is_assumed and is_later else None
            report(vm, event, place, this.link, origin, inner, use)
            return


def _has_other_code(vm: Machine, earlier: Pass) -> bool:
    """A derivative in a loss that lacks `create_graph` has been reported as that."""
    events = (each.event for each in vm.log.judgements if each.occurrence.at is earlier.moment.at)
    return any(isinstance(event, AutogradCall) for event in events)


def _places(moment: Moment) -> list[object]:
    return [each.at for each in calls_of(moment)]
