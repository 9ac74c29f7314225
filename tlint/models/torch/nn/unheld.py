"""The parameters that get a gradient, but that no optimizer holds, though their module is trained."""

from __future__ import annotations

from collections.abc import Iterator

from tlint.gradients.certain import calls_of, handed_over, own_place, report, running_functions
from tlint.gradients.starved import is_handled
from tlint.machine.machine import Machine
from tlint.tensors import module_tree
from tlint.tensors.module_tree import is_module
from tlint.values.graph import Leaf, Moment, Node, Passage
from tlint.values.kinds import REST, Dict, Instance, Seq, Unknown, Value, options
from tlint.values.paths import Why
from tlint.values.tensors import AUTOGRAD, Tensor
from tlint.values.trees import leaves
from tlint.vocabulary.learning import NeverLearns, Obstacle

_METHODS = ("__init__", "forward")


def conclude(vm: Machine) -> None:
    learning = vm.learning
    if not learning.stepped and vm.premises.settings_can_be_set:
        return
    own = [each for each in learning.modules if each.cls.code and vm.is_own(each.cls.code.at)]
    held = (module_tree.tensors(part, "parameter", recurse=False) for part in module_tree.parts_of(own))
    registered = {tensor.leaf for each in held for *_, tensor in each}
    trained = [
        each for each in own if not (vm.premises.settings_can_be_set and learning.stepped.isdisjoint(_leaves_of(each)))
    ]
    parts = set(module_tree.parts_of(trained))
    for module in (each for each in own if each in parts):
        for obstacle, name, leaf in _unregistered(module):
            if leaf not in registered and _was_made_in_constructor(leaf) and not _may_register_unseen(vm, module):
                _report(vm, obstacle, name, leaf)
    if trained:
        _judge_rebuilt(vm, [each for each in own if each not in learning.built_in_forward])
    _judge_sources(vm)
    for leaf, optimizer in learning.replacements.items():
        _report(vm, "replaced", "", leaf, optimizer)
    for owner, (event, moment) in learning.flagged.items():
        flagged = [owner] if isinstance(owner, Leaf) else _leaves_of(owner)
        steps = (vm.history.gradients.get(leaf) for leaf in flagged if leaf in learning.reached)
        if any(each and each.stepped_by and each.stepped_by.moment.time > moment.time for each in steps):
            report(vm, event, moment)


def _judge_rebuilt(vm: Machine, lasting: list[Instance]) -> None:
    """Look for the layers that `forward` builds anew, and that none of the lasting modules keeps."""
    for layer in (each for each in vm.learning.modules if not each.cls.code):
        found = [] if module_tree.CONTENT in layer.attributes or "Norm" in layer.cls.name else _leaves_of(layer)
        if found and all(_is_rebuilt(vm, layer, each) for each in found):
            held = (value for module in lasting for _, value in module_tree.members(module))
            if not any(leaf in found for value in held for leaf in _leaves_in(value)):
                _report(vm, "rebuilt", layer.cls.name.removeprefix("torch."), found[0])


def _judge_sources(vm: Machine) -> None:
    """Look at what has joined a module since an optimizer took all its parameters."""
    learning = vm.learning
    for optimizer, listing in learning.sources:
        for path, _, _, tensor in module_tree.tensors(listing.module, "parameter"):
            leaf = tensor.leaf
            is_late = (
                leaf and leaf.made and leaf.made.time > listing.time and leaf in learning.reached and not leaf.is_copy
            )
            if leaf and is_late and learning.reached[leaf].time < learning.last_steps.get(optimizer, 0):
                _report(vm, "late", path.rpartition(".")[0] or path, leaf, optimizer)


def _leaves_of(module: Instance) -> list[Leaf]:
    return [each.leaf for each in module_tree.parameters(module) if each.leaf]


def _leaves_in(value: Value) -> Iterator[Leaf]:
    for each in leaves(value):
        if is_module(each):
            yield from _leaves_of(each)
        elif isinstance(each, Tensor) and each.leaf:
            yield each.leaf


def _may_register_unseen(vm: Machine, module: Instance) -> bool:
    """A class may hand out its parameters itself, or register them through something that was not followed."""
    entries = (entry for cls in module.cls.mro if cls.code and vm.is_own(cls.code.at) for entry in cls.code.members)
    if REST in module.attributes or any(
        "param" in each.binds[0] and "reset" not in each.binds[0] for each in entries if each.kind == "def"
    ):
        return True
    parts = (value for _, part in module_tree.walk(module) for _, value in module_tree.members(part))
    return any(isinstance(each, Unknown) and each.why is Why.UNFOLLOWED for value in parts for each in options(value))


def _unregistered(module: Instance) -> Iterator[tuple[Obstacle, str, Leaf]]:
    attributes = [(name, value) for name, value in module.attributes.items() if isinstance(name, str)]
    listed = {leaf for _, value in attributes if isinstance(value, Seq | Dict) for leaf in _leaves_in(value)}
    for name, value in attributes:
        if isinstance(value, Seq | Dict) and not _hides_one(value):
            held = (each for each in leaves(value) if is_module(each) or (isinstance(each, Tensor) and each.role))
            yield from (("container", name, leaf) for each in held for leaf in _leaves_in(each))
        elif isinstance(value, Tensor) and not value.role and value.leaf and value.leaf not in listed:
            yield "attribute", name, value.leaf
        elif isinstance(value, Tensor) and not value.leaf and (leaf := _converted(value.own_node)):
            yield "converted", name, leaf


def _hides_one(container: Seq | Dict) -> bool:
    """`(teacher,)` is how a module is kept out on purpose."""
    return isinstance(container, Seq) and len(container.items.known) == 1 and not container.items.rest


def _converted(node: Node | None) -> Leaf | None:
    """Return the leaf that the same statement made, and then moved or scaled."""
    made = node and node.made
    while node and node.passage is Passage.OPEN and len(node.parents) == 1 and not node.leaf:
        node = node.parents[0]
    leaf = node and node.leaf
    return (
        leaf
        if made
        and leaf
        and leaf.made
        and made.at.path == leaf.made.at.path
        and made.at.span.line == leaf.made.at.span.line
        else None
    )


def _was_made_in_constructor(leaf: Leaf) -> bool:
    """Say whether `__init__` is the innermost of `__init__` and `forward` that was running."""
    innermost = next((each for each in running_functions(leaf.made) if each in _METHODS), "")
    return innermost == "__init__" and not leaf.is_copy


def _is_rebuilt(vm: Machine, layer: Instance, leaf: Leaf) -> bool:
    """A layer whose weights are then set is a fixed filter."""
    is_fresh = not (leaf.is_copy or leaf.updated_at or leaf in vm.learning.managed)
    return is_fresh and bool(leaf.made and leaf.made.at is layer.built_at) and "forward" in running_functions(leaf.made)


def _report(vm: Machine, obstacle: Obstacle, name: str, leaf: Leaf, optimizer: Instance | None = None) -> None:
    learning = vm.learning
    is_held = learning.has_unseen_optimizer or any(leaf in held for held in learning.optimizers.values())
    if leaf in learning.reached and leaf.made and vm.is_own(leaf.made.at) and not (is_held or is_handled(vm, leaf)):
        event = NeverLearns(stack=(AUTOGRAD,), op="a parameter", obstacle=obstacle, name=name)
        filled = learning.filled_at[optimizer] if optimizer else None
        moment = handed_over(vm, leaf.made, filled) if filled and obstacle == "replaced" else leaf.made
        origin = (own_place(vm, filled), "the optimizer takes its parameters") if filled else None
        moment = _in_forward(moment) if obstacle == "rebuilt" else moment
        report(vm, event, moment, learning.reached[leaf].link, origin)


def _in_forward(moment: Moment) -> Moment:
    """Return the moment as the innermost `forward` saw it."""
    return next(each for each in reversed(calls_of(moment)) if each.trace and each.trace.function == "forward")
