"""The leaves that a loss is computed from, but that its gradient cannot reach."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

from tlint.machine.learning import Blocked, Reached
from tlint.machine.machine import Machine
from tlint.syntax.places import Place
from tlint.values.graph import DIFFERENTIABLE, Leaf, Link, Node, Passage, in_order, now, upstream
from tlint.values.tensors import AUTOGRAD
from tlint.vocabulary.learning import NeverLearns, NonLeaf, Obstacle

from . import intent
from .certain import is_real_leaf, live, own_place, report, running_functions
from .roles import Role, bare, role_of

CHECKPOINT = "checkpoint"
#: The `sample` of a distribution that has an `rsample` too.
NEEDLESS_SAMPLE = "continuous.sample"
_STOPS = ("detach", "no_grad")
_ROUNDINGS = ("round", "floor", "ceil", "trunc", "byte")
_MOST_STEPS_TO_RESCALE = 4
#: They say that no gradient is wanted, or hide why there is none. So does a node without a place, such as an index.
_EXPLICIT = (*_STOPS, "derivative", "call")
_SAMPLER = re.compile(r"(?:^|_)(?:sampl|draw)")
_LOADS = re.compile(r"(?<![a-z])load(?!er)|pretrained|frozen|freeze", re.IGNORECASE)


def note_reached(vm: Machine, roots: Sequence[Node], link: Link, *, accumulates: bool) -> None:
    for node in live(vm, roots):
        vm.history.undifferentiated.pop(node, None)
        if node.leaf:
            vm.learning.reached.setdefault(node.leaf, Reached(link, now()))
            if not accumulates:
                vm.learning.managed.add(node.leaf)


def note_blocked(vm: Machine, roots: Sequence[Node], link: Link) -> None:
    graph = in_order(upstream(roots, tuple(Passage), arms=vm.arms))
    if not any(node.passage is Passage.STOP and node.made for node in graph):
        return
    sources = _leaves_behind(graph)
    near = list(upstream(roots, DIFFERENTIABLE, past_leaves=False, arms=vm.arms))
    # Another rule speaks of what is lost through an implicit cut.
    unblocked = {node.leaf for node in near}
    is_total = not any(node.leaf or node.is_guess for node in near)
    for stop in _first_stops(graph, sources):
        for leaf in frozenset().union(*(sources[each] for each in stop.parents if each in sources)) - unblocked:
            vm.learning.blocked.setdefault(leaf, Blocked(link, [], is_total, roots)).stops.append(stop)
            if is_total and stop.made and stop.op == "no_grad" and _is_own_update(vm, leaf, stop):
                report(vm, NonLeaf(stack=(AUTOGRAD,), op="an update", use="update"), stop.made, link)
    for term in intent.constant_terms(roots, vm.arms):
        behind = list(upstream([term], tuple(Passage), past_leaves=False, arms=vm.arms))
        stops = _first_stops(behind, sources)
        if stops and all(map(_is_flat, stops)) and not any(each.is_guess or each.occurrence for each in behind):
            _report(vm, "term", stops[0], link)


def note_constant(vm: Machine, roots: Sequence[Node], link: Link, *, accumulates: bool) -> None:
    """What has trained is now differentiated under `no_grad`, as in an evaluation that needs a derivative."""
    made = roots[0].made if len(roots) == 1 and roots[0].op == "no_grad" else None
    if not (made and made.arms == vm.arms and vm.premises.sees_whole_program) or vm.catching:
        return
    if vm.log.is_behind_setting(vm.arms):
        return  # The setting that leads here may also be the one that keeps gradients on.
    behind = {node.leaf for node in upstream(roots, tuple(Passage), arms=vm.arms) if is_real_leaf(node)}
    if not accumulates or not behind.isdisjoint(vm.learning.reached):
        event = NeverLearns(stack=(AUTOGRAD,), op="no_grad", obstacle="disabled", leaves_no_gradient=True)
        report(vm, event, vm.moment(), link, (own_place(vm, made), "this runs with gradients off"))


def check_argument(vm: Machine, roots: Sequence[Node], argument: Leaf, link: Link) -> None:
    """A function that rounds its input and then computes on with it is no quantiser, and has lost its gradient."""
    graph = in_order(upstream(roots, tuple(Passage), arms=vm.arms))
    sources = {node for node, leaves in _leaves_behind(graph).items() if argument in leaves}
    stops = _first_stops(graph, sources) if sources.isdisjoint(roots) else []
    if stops and all(map(_is_rounding, stops)):
        after = _computed_from(stops, graph)
        if after.isdisjoint(roots):
            return
        if _computes_on(after.difference(stops)):
            for node in graph:  # A later rounding needs mending too.
                if node in after and _is_rounding(node):
                    _report(vm, "argument", node, link)
        elif any(node.is_guess for node in after):
            vm.unchecked("the input is rounded, and then goes to a call that cannot be followed")


def check_draws(vm: Machine, roots: Sequence[Node], lost: set[Leaf], link: Link) -> None:
    """A draw need not lose the gradient of its mean and scale. By custom, a function that is called `sample` does."""
    graph = list(upstream(roots, tuple(Passage), arms=vm.arms))
    draws = [node for node in graph if node.op in (NEEDLESS_SAMPLE, "normal")]
    if not draws:
        return
    sources = _leaves_behind(in_order(graph))
    near = set(upstream(roots, DIFFERENTIABLE, past_leaves=False, arms=vm.arms))
    for draw in draws:
        is_meant = any(_SAMPLER.search(name) for name in running_functions(draw.made))
        if draw in near and not is_meant and any(lost & sources[each] for each in draw.parents if each in sources):
            _report(vm, "draw", draw, link)


def _computed_from(stops: Iterable[Node], graph: Sequence[Node]) -> set[Node]:
    """Return what a gradient would pass on its way to the stops, if it passed roundings."""
    after = set(stops)
    for node in graph:
        if (node.passage is Passage.OPEN or _is_rounding(node)) and not after.isdisjoint(node.parents):
            after.add(node)
    return after


def _later_rounding(stop: Node, roots: Sequence[Node]) -> tuple[Place, str] | None:
    """To mend the first stop is not enough if another follows."""
    after = _computed_from([stop], in_order(upstream(roots, tuple(Passage)))) - {stop}
    later = next((node.made for node in in_order(after) if _is_rounding(node)), None)
    return (later.at, "it is rounded again here") if later else None


def _computes_on(after: Collection[Node]) -> bool:
    """A quantiser only scales back. It measures no distance, and feeds no layer with what it has scaled."""
    fed = (parent for node in after if role_of(node.op) is Role.LAYER for parent in node.parents if parent in after)
    return (
        sum(bool(node.op) for node in after) > _MOST_STEPS_TO_RESCALE
        or any(role_of(node.op) in (Role.NORM, Role.LOSS) or bare(node.op) == "square" for node in after)
        or any(role_of(node.op) is Role.PRODUCT for node in fed)
    )


def _is_rounding(node: Node) -> bool:
    return _is_flat(node) and node.op.rpartition(".")[2] in _ROUNDINGS


def _leaves_behind(graph: Sequence[Node]) -> dict[Node, frozenset[Leaf]]:
    """Return the nodes that have a gradient, with the leaves that it goes to."""
    found: dict[Node, frozenset[Leaf]] = {}
    for node in graph:
        if node.leaf and not node.leaf.is_presumed:
            found[node] = frozenset([node.leaf])
        elif node.passage is Passage.OPEN and (parts := [found[each] for each in node.parents if each in found]):
            found[node] = parts[0].union(*parts[1:])
    return found


def _first_stops(nodes: Iterable[Node], sources: Collection[Node]) -> list[Node]:
    return [node for node in nodes if node.passage is not Passage.OPEN and any(map(sources.__contains__, node.parents))]


def _is_flat(stop: Node) -> bool:
    return stop.passage is Passage.STOP and bool(stop.made) and stop.op not in _EXPLICIT


def _is_own_update(vm: Machine, leaf: Leaf, stop: Node) -> bool:
    """`w = w - rate * w.grad` under `no_grad` leaves a constant in the place of `w`."""
    return vm.premises.sees_whole_program and leaf.is_inspected and any(each.leaf is leaf for each in stop.parents)


def is_handled(vm: Machine, leaf: Leaf) -> bool:
    """Say whether the code itself, or some that is not in sight, may look after the leaf."""
    gradient, reached = vm.history.gradients.get(leaf), vm.learning.reached.get(leaf)
    is_updated = reached is not None and leaf.updated_at > reached.time
    return is_updated or leaf in vm.learning.managed or bool(gradient and gradient.handled_at)


def conclude(vm: Machine) -> None:
    learning = vm.learning
    if vm.history.pass_hidden_at:
        return
    starved = {leaf: found for leaf, found in learning.blocked.items() if leaf not in learning.reached}
    # People hand an optimizer a whole model, and keep a part of it still with `no_grad`. To keep all still is a fault.
    idle = [held for held in learning.optimizers.values() if held.isdisjoint(learning.reached)]
    for leaf, (link, stops, is_total, roots) in starved.items():
        is_wanted = leaf in learning.stepped or (leaf.is_inspected and not learning.optimizers)
        is_meant_to_train = is_wanted and not (leaf.has_gradient or leaf.updated_at > stops[0].born)
        obstacle: Obstacle | None = None
        if all(each.op == CHECKPOINT for each in stops):
            obstacle = "checkpoint"
        elif is_meant_to_train and all(map(_is_flat, stops)):
            obstacle = "flat"
        elif is_meant_to_train and vm.premises.sees_whole_program and any(leaf in held for held in idle):
            obstacle = "stopped"
        elif (
            is_meant_to_train and _stays_random(vm, leaf) and all(each.op in _STOPS or _is_flat(each) for each in stops)
        ):
            obstacle = "cut"
        if obstacle and all(each.passage is Passage.STOP for each in stops):
            # Nobody expects a gradient from an index that is chosen beside a `detach`.
            stop = max(stops, key=lambda each: (bool(each.made), each.op in _STOPS))
            other = next((each.made for each in stops[::-1] if each.op == "detach" and each is not stop), None)
            aside = (other.at, "another way to the loss is cut here") if other else _later_rounding(stop, roots)
            _report(vm, obstacle, stop, link, aside, is_total=is_total)


def _stays_random(vm: Machine, leaf: Leaf) -> bool:
    """Nobody keeps still what has only its first values. The text is asked, as another option may load weights."""
    is_own = leaf.made and vm.is_own(leaf.made.at) and not leaf.is_copy
    if not (is_own and vm.premises.sees_whole_program and leaf in vm.learning.stepped):
        return False
    paths = [path for path in vm.finder.dependencies if path in vm.finder.program.own]
    return not any(_LOADS.search(vm.finder.searched(path).text) for path in paths)


def _report(
    vm: Machine,
    obstacle: Obstacle,
    stop: Node,
    link: Link,
    origin: tuple[Place, str] | None = None,
    *,
    is_total: bool = False,
) -> None:
    if stop.made:
        op = stop.op.rpartition(".")[2]
        event = NeverLearns(stack=(AUTOGRAD,), op=op, obstacle=obstacle, leaves_no_gradient=is_total)
        report(vm, event, stop.made, link, origin)
