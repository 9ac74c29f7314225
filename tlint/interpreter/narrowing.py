"""What the outcome of a test shows of the variables in it."""

from __future__ import annotations

from collections.abc import Callable

from tlint.machine.machine import Machine
from tlint.objects.comparison import contains, equal, identical
from tlint.objects.types import instance_test
from tlint.syntax import ir
from tlint.tensors.presumed import learn_tensor
from tlint.values.kinds import Const, External, Plain, Union, Unknown, Value, options, why_of
from tlint.values.tensors import Tensor
from tlint.vocabulary.transforms import Fact

_COMPARISONS = ("is", "is not", "eq", "ne", "in", "not in")


def narrow(vm: Machine, test: ir.Expr, outcome: bool) -> None:
    """Drop the options of a variable that the outcome rules out."""
    if isinstance(test, ir.Unary) and test.op == "not":
        narrow(vm, test.operand, not outcome)
    elif isinstance(test, ir.Logical) and (test.op == "and") == outcome:
        narrow(vm, test.left, outcome)
        narrow(vm, test.right, outcome)
    elif isinstance(test, ir.Name):
        _keep(vm, test, lambda option: may_be(option, outcome))
    elif isinstance(test, ir.Binary) and test.op in _COMPARISONS and isinstance(test.right, ir.Constant | ir.Display):
        ruled_out = outcome == (test.op in ("is not", "ne", "not in"))
        if not ruled_out and test.op.startswith("is") and isinstance(test.right, ir.Constant):
            _settle(vm, test.left, test.right)
        _keep(vm, test.left, lambda option: _compares(vm, test.op, option, test.right) is not ruled_out)
    elif isinstance(test, ir.Call) and ir.last_name(test) == "isinstance" and len(test.positional) == 2:
        subject, classes = test.positional
        _keep(vm, subject, lambda option: instance_test(vm, option, vm.evaluate(classes)) is not (not outcome))
        if outcome:
            _take_for(vm, subject, classes)
    elif isinstance(test, ir.Call) and ir.last_name(test) == "is_tensor" and outcome and test.positional:
        _take_for(vm, test.positional[0], None)


def _take_for(vm: Machine, subject: ir.Expr, classes: ir.Expr | None) -> None:
    """An unknown that has passed a test of its class is a tensor, a number or a container from here on."""
    if not isinstance(subject, ir.Name) or not isinstance(value := vm.frame.variables.get(subject.name), Unknown):
        return
    cls = vm.evaluate(classes) if classes else External("torch.Tensor")
    package, _, name = cls.name.rpartition(".") if isinstance(cls, External) else ("", "", "")
    if (package, name) == ("torch", "Tensor"):
        learn_tensor(vm, value)
    elif package == "builtins" and name in ("int", "float", "bool", "str"):
        vm.heap.write(vm.frame.variables, subject.name, Plain(name, why=value.why))


def may_be(value: Value, outcome: bool) -> bool:
    return not isinstance(value, Const) or bool(value.value) == outcome


def _compares(vm: Machine, op: str, value: Value, other: ir.Expr) -> Fact:
    """Compare with constants alone, which can be evaluated again at no risk."""
    parts = other.items if isinstance(other, ir.Display) else [other]
    if not all(isinstance(each, ir.Constant) for each in parts):
        return None
    if op.endswith("in"):
        return None if isinstance(value, Tensor) else contains(vm, vm.evaluate(other), value)
    return (identical if op.startswith("is") else equal)(value, vm.evaluate(other))


def _keep(vm: Machine, subject: ir.Expr, fits: Callable[[Value], bool]) -> None:
    if isinstance(subject, ir.Name) and isinstance(value := vm.frame.variables.get(subject.name), Union):
        vm.heap.write(vm.frame.variables, subject.name, filtered(value, fits))


def _settle(vm: Machine, subject: ir.Expr, constant: ir.Constant) -> None:
    """An unknown option of a union that `is None` is `None`. A later test would ask it another question."""
    if isinstance(subject, ir.Name) and isinstance(vm.frame.variables.get(subject.name), Union):
        vm.heap.write(vm.frame.variables, subject.name, vm.evaluate(constant))


def filtered(value: Value, fits: Callable[[Value], bool]) -> Value:
    kept = tuple(filter(fits, options(value)))
    return kept[0] if len(kept) == 1 else Union(kept, why_of(value)) if kept else value
