"""Runs statements. A block's result is an `Exit` if it leaves early."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tlint.syntax import ir
from tlint.values.kinds import NONE, External, Instance, Manager, Union, Unknown, Value
from tlint.values.signals import Exit, Raised

from . import imports, loops, targets
from .conditions import decide, follow, narrow

if TYPE_CHECKING:
    from .machine import Machine

_CATCHES_TORCH_ERRORS = frozenset({"Exception", "BaseException", "RuntimeError"})


def run(vm: Machine, body: list[ir.Stmt]) -> Value:
    for statement in body:
        vm.step()
        vm.statement = statement
        result = _RUNNERS[type(statement)](vm, statement)
        if isinstance(result, Exit):
            return result
    return NONE


def _evaluate(vm: Machine, statement: ir.Evaluate) -> None:
    vm.evaluate(statement.value)


def _return(vm: Machine, statement: ir.Return) -> Value:
    return Exit("return", vm.evaluate(statement.value))


def _assign(vm: Machine, statement: ir.Assign) -> None:
    value = vm.evaluate(statement.value)
    for target in statement.targets:
        targets.assign(vm, target, value)


def _jump(vm: Machine, statement: ir.Jump) -> Value:
    if statement.kind == "raise":
        raise Raised
    return Exit(statement.kind)


def _assert(vm: Machine, statement: ir.Assert) -> None:
    # An assertion that seems to fail is more likely our misjudgement than the program's end.
    if decide(vm, statement.test, "assert", "assert", only_checks=True).fact is None:
        narrow(vm, statement.test, True)


def _if(vm: Machine, statement: ir.If) -> Value:
    only_checks = ir.only_raises(statement.then) or ir.only_raises(statement.otherwise)
    decision = decide(vm, statement.test, "if", only_checks=only_checks)
    return follow(vm, decision, lambda: run(vm, statement.then), lambda: run(vm, statement.otherwise))


def _with(vm: Machine, statement: ir.With) -> Value:
    manager, frame, trace = vm.evaluate(statement.manager), vm.frame, vm.trace
    results: list[Value] = []

    def body(entered: Value) -> None:
        begins_transform = vm.trace and vm.trace.layer
        with vm.setting(frame=frame, trace=vm.trace if begins_transform else trace):
            if statement.target:
                targets.assign(vm, statement.target, entered)
            results.append(run(vm, statement.body))

    vm.at = statement.manager.at
    if isinstance(manager, Union):  # It may be `no_grad`, so nothing is sure to be differentiated.
        with vm.setting(grad_enabled=False):
            body(Unknown("a context manager's value"))
    elif isinstance(manager, Manager):
        manager.around(vm, body)
    elif isinstance(manager, Instance) and (enter := vm.member(manager.cls, "__enter__", manager)):
        body(vm.invoke(enter))
        vm.at = statement.manager.at
        if leave := vm.member(manager.cls, "__exit__", manager):
            vm.invoke(leave, NONE, NONE, NONE)
    elif isinstance(statement.manager, ir.Call) and _expects_error(statement.manager.callee):
        with vm.setting(catching=True), suppress(Raised):
            body(Unknown("an exception"))
        return NONE
    if not results:
        body(manager if isinstance(manager, Unknown | External) else Unknown("a context manager's value"))
    return results[0]


def _expects_error(callee: ir.Expr) -> bool:
    name = callee.name if isinstance(callee, ir.Name | ir.Attribute) else ""
    return name in ("raises", "suppress") or name.startswith("assertRaises")


def _try_block(vm: Machine, block: Callable[[], Value]) -> Value | None:
    try:
        return block()
    except Raised:
        return None


def _try(vm: Machine, statement: ir.Try) -> Value:
    """Handlers run only when the body is sure to raise."""
    recovers = any(
        (not handler.catches or handler.catches & _CATCHES_TORCH_ERRORS) and not ir.only_raises(handler.body)
        for handler in statement.handlers
    )
    with vm.setting(catching=vm.catching or recovers):
        result = _try_block(vm, lambda: run(vm, statement.body))
    if result is None and statement.handlers:
        result = _try_block(vm, lambda: run(vm, statement.handlers[0].body))
    elif result is NONE:
        result = _try_block(vm, lambda: run(vm, statement.otherwise))
    if isinstance(final := run(vm, statement.finally_), Exit):
        return final
    if result is None:
        raise Raised
    return result


def _define(vm: Machine, statement: ir.Define) -> None:
    decorators = [(each.at, vm.evaluate(each)) for each in statement.decorators]
    value = vm.evaluate(statement.value)
    for vm.at, decorator in reversed(decorators):
        decorated = _try_block(vm, lambda: vm.invoke(decorator, value))  # noqa: B023 - it is called at once
        if decorated and not isinstance(decorated, Unknown):  # Most decorators keep what a function does.
            value = decorated
    if vm.frame.namespace and not vm.frame.parent:
        value = imports.declared_wrapper(vm, vm.frame.namespace, statement.value.name) or value
    vm.write(vm.frame.home_of(statement.value.name), statement.value.name, value)


_RUNNERS: dict[type[ir.Stmt], Callable[[Machine, Any], Value | None]] = {
    ir.Evaluate: _evaluate,
    ir.Assign: _assign,
    ir.AugAssign: targets.augment,
    ir.Delete: lambda vm, statement: targets.delete(vm, statement.target),
    ir.Return: _return,
    ir.Jump: _jump,
    ir.Assert: _assert,
    ir.If: _if,
    ir.While: loops.run_while,
    ir.For: loops.run_for,
    ir.With: _with,
    ir.Try: _try,
    ir.Import: imports.run_import,
    ir.Define: _define,
}
