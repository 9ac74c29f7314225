"""Decides tests where the source allows it, and follows both arms where it does not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tlint.capture.freezing import tested
from tlint.gradients.shortcuts import Tested
from tlint.machine.machine import Machine
from tlint.machine.registry import is_modelled
from tlint.objects.comparison import agreed
from tlint.syntax import ir
from tlint.tensors.escapes import branch_on, is_state
from tlint.tensors.known_numbers import number_of
from tlint.values.kinds import (
    REST,
    Const,
    Dict,
    External,
    Instance,
    Plain,
    Seq,
    Union,
    Unknown,
    Value,
    from_fact,
    options,
    why_of,
)
from tlint.values.paths import Arm, Arms, Both, Why, holds
from tlint.values.tensors import Tensor
from tlint.vocabulary.transforms import Fact

from .branching import may_be_ruled_out, silence
from .narrowing import filtered, may_be, narrow

_DEEPEST_FORK = 3


def truth(
    vm: Machine, value: Value, op: str = "bool()", form: Literal["test", "assert"] = "test", only_checks: bool = False
) -> Fact:
    if vm.open_recording:
        tested(vm, value, op, only_checks=only_checks)
    fact = _own_truth(vm, value, op, form, only_checks)
    return fact if fact is not None else _settled(vm, value, vm.arms)


def _true_on(vm: Machine, value: Value) -> Arm | None:
    """Return the arm on which a value is true, unless it may change between two tests."""
    if isinstance(value, Plain) and value.true_on:
        return value.true_on
    if fork := vm.forks.get(value):
        first, second = _settled(vm, fork.first, (fork.arm,), 0), _settled(vm, fork.second, (fork.arm.other,), 0)
        if {first, second} == {True, False}:
            return fork.arm if first else fork.arm.other
    if isinstance(value, External):
        return Arm(value.name, True)
    return Arm(value, True) if all(isinstance(each, Const | Plain | Unknown) for each in options(value)) else None


def _settled(vm: Machine, value: Value, arms: Arms, depth: int = _DEEPEST_FORK) -> Fact:
    """Return the truth that earlier tests give a value. `a and False` is false on both arms of `a`."""
    if isinstance(value, Const):
        return bool(value.value)
    if depth and (fork := vm.forks.get(value)):
        parts = ((fork.first, fork.arm), (fork.second, fork.arm.other))
        fact = agreed(
            _settled(vm, part, (*arms, arm), depth - 1) for part, arm in parts if holds(arm, arms) is not False
        )
        if fact is not None:
            return fact
    arm = _true_on(vm, value) if arms and (depth or value not in vm.forks) else None
    return holds(arm, arms) if arm else None


def _own_truth(vm: Machine, value: Value, op: str, form: Literal["test", "assert"], only_checks: bool) -> Fact:
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, Tensor | Plain):
        branch_on(vm, value, op, form, only_checks)
        if (number := number_of(vm, value)) is not None:
            return bool(number)
        return True if isinstance(value, Plain) and value.kind in ("device", "dtype", "generator") else None
    if isinstance(value, Union):
        seen = len(vm.log.occurrences)
        facts = {truth(vm, option, op, form, only_checks) for option in value.options}
        if may_be_ruled_out(vm, value.why):
            silence(vm, vm.log.occurrences[seen:], own_too=True)
        return facts.pop() if len(facts) == 1 else None
    if isinstance(value, Seq):
        return True if value.items.known or value.kind == "iterator" else None if value.items.rest else False
    if isinstance(value, Dict):
        has_entry = any(key is not REST and not vm.unsure.holds(value.state, key) for key in value.state)
        return has_entry or (None if value.state else False)
    if isinstance(value, Instance):
        for name in ("__bool__", "__len__"):
            if method := vm.member(value.cls, name, value):
                return truth(vm, vm.invoke(method), op, form, only_checks)
        return truth(vm, value.payload) if value.payload else None if value.cls.is_open else True
    if isinstance(value, External):
        return is_modelled(value.name) or None
    return None if isinstance(value, Unknown) else True


@dataclass(slots=True, eq=False)
class Decision:
    """The outcome of a test, and the value that it has as an expression."""

    test: ir.Expr
    fact: Fact
    value: Value
    why: Why = Why.DATA
    #: If it is undecided: the arm on which it is true.
    arm: Arm | None = None
    #: The test without its operands that were decided, if it has any. `x is not None and True` fails only for `None`.
    open_part: ir.Expr | None = None

    @property
    def undecided(self) -> ir.Expr:
        return self.open_part or self.test


def decide(
    vm: Machine, test: ir.Expr, op: str, form: Literal["test", "assert"] = "test", only_checks: bool = False
) -> Decision:
    if isinstance(test, ir.Unary) and test.op == "not":
        inner = decide(vm, test.operand, op, form, only_checks)
        if inner.fact is not None:
            return Decision(test, not inner.fact, from_fact(not inner.fact))
        arm, part = inner.arm and inner.arm.other, inner.open_part and ir.Unary(test.at, "not", inner.open_part)
        return Decision(test, None, Plain("bool", why=inner.why, true_on=arm), inner.why, arm, part)
    if isinstance(test, ir.Logical):
        return _decide_logical(vm, test, op, form, only_checks)
    value = vm.evaluate(test)
    vm.at = test.at
    fact = truth(vm, value, op, form, only_checks)
    return Decision(test, fact, value) if fact is not None else Decision(test, None, value, *_openness(vm, value))


def _openness(vm: Machine, value: Value) -> tuple[Why, Arm]:
    """Say why the truth of a value is unknown, and on which arm it is true."""
    why = Why.UNFOLLOWED if isinstance(value, Tensor) and is_state(vm, value) else why_of(value)
    if why is Why.SIZE and (isinstance(value, Tensor) or (isinstance(value, Plain) and value.node)):
        why = Why.DATA
    vm.log.needs_callers = vm.log.needs_callers or (why is Why.MODE and bool(vm.stack))
    node = value.node if isinstance(value, Tensor) else None
    return why, _true_on(vm, value) or Arm(Tested(node, vm.moment()) if node else object(), True)


def _decide_logical(
    vm: Machine, test: ir.Logical, op: str, form: Literal["test", "assert"], only_checks: bool
) -> Decision:
    operands = [decide(vm, test.left, op, form, only_checks)]

    def right() -> Value:
        operands.append(decide(vm, test.right, op, form, only_checks))
        return operands[1].value

    value = short_circuit(vm, test.op, operands[0], right)
    fact = operands[-1].fact
    if fact is not None and (operands[0].fact is not None or fact is (test.op == "or")):
        return Decision(test, fact, value)
    arm, *further = (each.arm for each in operands if each.arm)
    if further:
        arm = Arm(Both(arm, *further), True) if test.op == "and" else Arm(Both(arm.other, further[0].other), False)
    first, *second = (each.undecided for each in operands if each.fact is None)
    part = ir.Logical(test.at, test.op, first, *second) if second else first
    return Decision(test, None, value, max(each.why for each in operands), arm, part)


def short_circuit(vm: Machine, op: str, left: Decision, right: Callable[[], Value]) -> Value:
    """Return the value of an `and` or an `or`."""
    stops_on = op == "or"

    def stop() -> Value:
        if isinstance(left.value, Plain) and left.value.kind == "bool" and not left.value.hint:
            return from_fact(stops_on)
        return filtered(left.value, lambda option: may_be(option, stops_on))

    return follow(vm, left, right, stop) if op == "and" else follow(vm, left, stop, right)


def follow(vm: Machine, decision: Decision, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    if decision.fact is not None:
        return then() if decision.fact else otherwise()
    if decision.arm and decision.why is Why.SETTING and vm.is_own(decision.test.at):
        vm.log.settings.setdefault(decision.arm.question, (decision.test.at, decision.arm.answer))

    def run_arm(outcome: bool, run: Callable[[], Value]) -> Value:
        narrow(vm, decision.undecided, outcome)
        return run()

    return vm.either(lambda: run_arm(True, then), lambda: run_arm(False, otherwise), decision.why, decision.arm)


def test(vm: Machine, flag: Value, action: Callable[[bool], Value]) -> Value:
    fact = truth(vm, flag)
    return (
        vm.either(lambda: action(True), lambda: action(False), *_openness(vm, flag)) if fact is None else action(fact)
    )
