"""Runs both arms of a branch that the source does not decide, and joins what they leave."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tlint.machine.machine import Machine
from tlint.values.graph import Occurrence, Silence, now
from tlint.values.heap import Changes, Store, read
from tlint.values.join import Join
from tlint.values.kinds import FALSE, NONE, TRUE, Deferred, Items, Plain, Unknown, Value
from tlint.values.paths import Arm, Why, answers, holds
from tlint.values.scopes import Exit
from tlint.values.signals import Raised
from tlint.values.tensors import Tensor, Written


class _Ending(NamedTuple):
    arm: Arm
    #: `None` if it raises.
    result: Value | None
    changes: Changes
    occurrences: list[Occurrence]


def either(
    vm: Machine, first: Callable[[], Value], second: Callable[[], Value], why: Why = Why.DATA, arm: Arm | None = None
) -> Value:
    """Return the joined result. An arm that leaves early is put by in the frame, and the other goes on."""
    join = Join(vm.heap, arm, why, vm.forks) if arm else Join(vm.heap, why=why)
    began = now()
    one, other = _run_arm(vm, join.arm, first), _run_arm(vm, join.arm.other, second)
    own_too = _doubts_own_code(vm, why)
    is_unsure = own_too or (why is not Why.DATA and not vm.is_own(vm.at))
    if is_unsure:
        places = [{each.at for each in ending.occurrences} for ending in (one, other) if ending.result]
        sure = set.intersection(*places) if places else set()
        silence(vm, [each for each in one.occurrences + other.occurrences if each.at not in sure], own_too)
        if one.result and other.result:
            vm.log.unsure_times.append((range(began, now()), own_too))
    if not (one.result and other.result):
        survivor = one if one.result else other
        if not survivor.result:
            raise Raised
        vm.heap.apply(survivor.changes)
        return survivor.result
    if _reach(one.result) != _reach(other.result):
        staying, leaving = sorted((one, other), key=lambda ending: _reach(ending.result))
        assert staying.result and isinstance(leaving.result, Exit)
        vm.heap.apply(staying.changes)
        vm.frame.departed.append((replace(leaving.result, why=why), leaving.changes))
        vm.arms += (staying.arm,)
        # What follows a guard that could not be followed is what the function is for.
        is_guard = why is Why.UNFOLLOWED and vm.is_own(vm.at) and vm.premises.settings_can_be_set
        is_guard = is_guard and not may_be_ruled_out(vm, why)
        if is_unsure and not is_guard and leaving.result.kind == "return" and not vm.frame.unsure_from:
            vm.frame.unsure_from = len(vm.log.occurrences), own_too
        return staying.result
    for slot, (holder, _) in _inside_out(vm, one.changes | other.changes):
        old = holder, read(holder, slot[1])
        _write_joined(vm, join, holder, slot[1], one.changes.get(slot, old)[1], other.changes.get(slot, old)[1])
    if isinstance(one.result, Exit) and isinstance(other.result, Exit):
        return Exit(one.result.kind, join.values(one.result.value, other.result.value))
    return join.values(one.result, other.result)


def _run_arm(vm: Machine, arm: Arm, run: Callable[[], Value]) -> _Ending:
    mark, seen, arms, at = vm.heap.begin(), len(vm.log.occurrences), vm.arms, vm.at
    vm.arms += (arm,)
    try:
        for question, answer in answers((arm,)).items() if vm.forked_facts else ():
            for holder, name, joined, facts in reversed(vm.forked_facts.get(question, ())):
                if getattr(holder, name) is joined:
                    vm.heap.set(holder, **{name: facts[answer]})
        result = run()
    except Raised:
        result = None
    finally:
        changes = vm.heap.roll_back(mark)
        vm.arms, vm.at = arms, at
    return _Ending(arm, result, changes, vm.log.occurrences[seen:])


def _doubts_own_code(vm: Machine, why: Why) -> bool:
    """Say whether even the user's faults on one arm go unreported. A library's do unless data picks the arm."""
    if not vm.premises.settings_can_be_set:
        return why >= Why.CALLER
    return why is Why.MODE or (why is Why.UNFOLLOWED and bool(vm.stack) and vm.is_own(vm.at))


def may_be_ruled_out(vm: Machine, why: Why) -> bool:
    """Say whether a call that was skipped may have made the choice, by asking if the running transform is there."""
    return why is Why.UNFOLLOWED and bool(vm.stack) and vm.frame.has_skipped


def each(vm: Machine, values: Sequence[Value], action: Callable[[Value], Value | None], why: Why = Why.SIZE) -> Value:
    if len(values) == 1:
        return action(values[0]) or NONE
    first, others = (partial(each, vm, part, action, why) for part in (values[:1], values[1:]))
    return either(vm, first, others, why)


def silence(vm: Machine, occurrences: Sequence[Occurrence], own_too: bool) -> None:
    for occurrence in occurrences:
        if not occurrence.silence and (own_too or not vm.is_own(occurrence.at)):
            occurrence.silence = Silence.UNSURE_ARM


def on_this_path(vm: Machine, value: Value) -> Value:
    """Return what a joined value, or the outcome of an earlier test, is on the arms that the path has taken."""
    while (fork := vm.forks.get(value)) and (is_first := holds(fork.arm, vm.arms)) is not None:
        if isinstance(value, Plain | Unknown | Tensor) and value.node is not fork.node:
            break
        if isinstance(value, Tensor) and value.overwrites:
            break
        value = fork.first if is_first else fork.second
    if isinstance(value, Plain) and value.kind == "bool" and not value.carried:
        fact = holds(value.true_on or Arm(value, True), vm.arms)
        return value if fact is None else TRUE if fact else FALSE
    return value


def rejoin(vm: Machine, kind: str, since: int = 0) -> list[Exit]:
    """Merge the arms that left by `kind` into the present state, and return how they left."""
    departed = vm.frame.departed
    returning = [arm for arm in departed[since:] if arm[0].kind == kind]
    if returning:
        departed[since:] = [arm for arm in departed[since:] if arm[0].kind != kind]
    for leaving, changes in returning:
        join = Join(vm.heap, why=leaving.why)
        for (_, key), (holder, value) in _inside_out(vm, changes):
            if kind != "return" or holder is not vm.frame.variables:
                _write_joined(vm, join, holder, key, read(holder, key), value)
    return [leaving for leaving, _ in returning]


def _inside_out(vm: Machine, changes: Changes) -> list[tuple[tuple[int, Any], tuple[Any, Any]]]:
    """A join of two tensors or lists reads their state, so that is joined first."""

    def depth(holder: object, value: object) -> int:
        if not isinstance(holder, Store) or isinstance(value, Written):
            return 0
        return 1 if isinstance(value, Items) else 3 if holder is vm.frame.variables else 2

    return sorted(changes.items(), key=lambda change: depth(*change[1])) if len(changes) > 1 else [*changes.items()]


def _write_joined(vm: Machine, join: Join, holder: object, key: Any, first: Any, second: Any) -> None:
    if isinstance(holder, Store):
        values = [value for value in (first, second) if value]
        if len(values) > 1:  # An import that one arm alone makes goes on waiting: a package may have hundreds.
            values = [value.resolve() if isinstance(value, Deferred) else value for value in values]
        vm.heap.write(holder, key, join.all(values))
        if values and holder is not vm.frame.variables and (len(values) == 1 or vm.unsure.was(holder, key, values)):
            vm.unsure.mark(holder, key)
        return
    joined = join.facts(key, first, second)
    vm.heap.set(holder, **{key: joined})
    if join.forks is not None and first is not second:
        facts = (second, first) if join.arm.answer else (first, second)
        vm.forked_facts.setdefault(join.arm.question, []).append((holder, key, joined, facts))


def _reach(result: Value | None) -> int:
    return ("continue", "break", "return").index(result.kind) + 1 if isinstance(result, Exit) else 0
