"""Decides tests where the source allows it, and follows both ways where it does not."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from tlint.python_model.registry import is_modelled
from tlint.python_model.types import instance_test
from tlint.syntax import ir
from tlint.torch_model.escapes import branch_on, is_state
from tlint.torch_model.known_numbers import number_of
from tlint.values.kinds import (
    Const,
    Dict,
    External,
    Instance,
    Plain,
    Seq,
    Union,
    Unknown,
    Value,
    is_none,
    is_opaque,
    options,
)
from tlint.values.tensors import Tensor
from tlint.vocabulary.transforms import Fact

from .branching import Doubt, doubt_here

if TYPE_CHECKING:
    from .machine import Machine


def truth(
    vm: Machine, value: Value, op: str = "bool()", form: Literal["test", "assert"] = "test", only_checks: bool = False
) -> Fact:
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, Tensor | Plain):
        branch_on(vm, value, op, form, only_checks)
        if (number := number_of(value)) is not None:
            return bool(number)
        return True if isinstance(value, Plain) and value.kind in ("device", "dtype", "generator") else None
    if isinstance(value, Union):
        facts = {truth(vm, option, op, form, only_checks) for option in value.options}
        return facts.pop() if len(facts) == 1 else None
    if isinstance(value, Seq):
        return True if value.items.known or value.kind == "iterator" else None if value.items.rest else False
    if isinstance(value, Dict):
        return truth(vm, vm.seq("list", vm.iterate(value)))
    if isinstance(value, Instance):
        for name in ("__bool__", "__len__"):
            if method := vm.member(value.cls, name, value):
                return truth(vm, vm.invoke(method), op, form, only_checks)
        return truth(vm, value.payload) if value.payload else None if value.cls.is_open else True
    if isinstance(value, External):
        return is_modelled(value.name) or None
    return None if isinstance(value, Unknown) else True


class Decision:
    """The outcome of a test, and what each outcome says about the names in it."""

    __slots__ = ("doubt", "fact", "test", "value")

    def __init__(self, test: ir.Expr, fact: Fact, value: Value, doubt: Doubt) -> None:
        self.test, self.fact, self.value, self.doubt = test, fact, value, doubt


def decide(
    vm: Machine, test: ir.Expr, op: str, form: Literal["test", "assert"] = "test", only_checks: bool = False
) -> Decision:
    if isinstance(test, ir.Unary) and test.op == "not":
        inner = decide(vm, test.operand, op, form, only_checks)
        return Decision(test, None if inner.fact is None else not inner.fact, inner.value, inner.doubt)
    if isinstance(test, ir.Logical):
        return _decide_logical(vm, test, op, form, only_checks)
    value = vm.evaluate(test)
    vm.at = test.at
    fact = truth(vm, value, op, form, only_checks)
    return Decision(test, fact, value, Doubt.NOBODY if fact is not None else _doubt_about(vm, value))


def _decide_logical(
    vm: Machine, test: ir.Logical, op: str, form: Literal["test", "assert"], only_checks: bool
) -> Decision:
    goes_on = test.op == "and"
    left = decide(vm, test.left, op, form, only_checks)
    if left.fact is (not goes_on):
        return Decision(test, left.fact, left.value, left.doubt)
    if left.fact is goes_on:
        right = decide(vm, test.right, op, form, only_checks)
        return Decision(test, right.fact, right.value, right.doubt)
    outcome = [left]

    def second() -> Value:
        outcome.append(decide(vm, test.right, op, form, only_checks))
        return left.value

    follow(vm, left, *((second, lambda: left.value) if goes_on else (lambda: left.value, second)))
    fact = outcome[-1].fact if outcome[-1].fact is (not goes_on) else None
    return Decision(test, fact, left.value, max((each.doubt for each in outcome), key=lambda doubt: doubt.value))


def _doubt_about(vm: Machine, value: Value) -> Doubt:
    if isinstance(value, Plain) and value.hint == "training":
        vm.log.needs_callers = vm.log.needs_callers or bool(vm.stack)
        return Doubt.EVERYONE
    depends_on_data = isinstance(value, Tensor) or (isinstance(value, Plain) and value.node is not None)
    is_fixed = is_state(vm, value) if isinstance(value, Tensor) else is_opaque(value)
    if is_fixed and vm.stack:
        return Doubt.BRANCH if vm.is_own(vm.at) else Doubt.LIBRARY
    return Doubt.NOBODY if depends_on_data else doubt_here(vm)


def follow(vm: Machine, decision: Decision, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    if decision.fact is not None:
        return then() if decision.fact else otherwise()

    def way(outcome: bool, run: Callable[[], Value]) -> Value:
        narrow(vm, decision.test, outcome)
        return run()

    return vm.either(lambda: way(True, then), lambda: way(False, otherwise), decision.doubt)


def narrow(vm: Machine, test: ir.Expr, outcome: bool) -> None:
    """Drop the options of a variable that the outcome rules out."""
    if isinstance(test, ir.Unary) and test.op == "not":
        narrow(vm, test.operand, not outcome)
    elif isinstance(test, ir.Logical) and (test.op == "and") == outcome:
        narrow(vm, test.left, outcome)
        narrow(vm, test.right, outcome)
    elif isinstance(test, ir.Name):
        _keep(vm, test, lambda option: not isinstance(option, Const) or bool(option.value) == outcome)
    elif isinstance(test, ir.Binary) and test.op in ("is", "is not") and isinstance(test.right, ir.Constant):
        if test.right.value is None:
            wanted = (test.op == "is") == outcome
            _keep(vm, test.left, lambda option: isinstance(option, Unknown) or is_none(option) == wanted)
    elif isinstance(test, ir.Call) and ir.root_name(test) == "isinstance" and len(test.positional) == 2:
        subject, classes = test.positional
        _keep(vm, subject, lambda option: instance_test(vm, option, vm.evaluate(classes)) is not (not outcome))


def _keep(vm: Machine, subject: ir.Expr, fits: Callable[[Value], bool]) -> None:
    if isinstance(subject, ir.Name) and isinstance(value := vm.frame.variables.get(subject.name), Union):
        kept = tuple(filter(fits, options(value)))
        if kept:
            vm.heap.write(vm.frame.variables, subject.name, kept[0] if len(kept) == 1 else Union(kept))
