"""Evaluates expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tlint.capture import freezing
from tlint.machine.machine import Machine
from tlint.machine.registry import builtin
from tlint.objects.dicts import put, update
from tlint.objects.sequences import LONGEST, concatenate, distinct
from tlint.objects.texts import concatenated, formatted
from tlint.syntax import ir
from tlint.values.kinds import (
    FALSE,
    NONE,
    TRUE,
    Call,
    Const,
    Dict,
    Function,
    Items,
    Plain,
    Receiver,
    Seq,
    Slice,
    Unknown,
    Value,
    unwrapped,
)
from tlint.values.scopes import Frame
from tlint.values.signals import Raised

from . import classes, generators, loops, operators
from .branching import on_this_path
from .conditions import decide, follow, short_circuit


def evaluate(vm: Machine, expr: ir.Expr) -> Value:
    if type(expr) is ir.Name:  # Most are, and most of those are local.
        frame = vm.frame
        value = (not frame.namespace and frame.variables.get(expr.name)) or _name(vm, expr)
    else:
        value = _EVALUATORS[type(expr)](vm, expr)
    if vm.arms and (type(value) is Plain or value in vm.forks):
        value = on_this_path(vm, value)
    if vm.watcher:
        vm.watcher.evaluated(vm, expr, value)
    return value


def _constant(vm: Machine, expr: ir.Constant) -> Value:
    value = expr.value
    return NONE if value is None else TRUE if value is True else FALSE if value is False else Const(value)


def _name(vm: Machine, expr: ir.Name) -> Value:
    return vm.frame.lookup(expr.name) or builtin(expr.name) or Unknown(f"`{expr.name}`")


def _attribute(vm: Machine, expr: ir.Attribute) -> Value:
    owner = evaluate(vm, expr.owner)
    vm.at = expr.at
    if expr.name[:2] == "__" and (private := classes.private_member(vm, owner, expr.name)):
        return private
    if "AttributeError" not in vm.handled:
        return vm.attribute(owner, expr.name)
    if found := vm.find_attribute(owner, expr.name):
        return found
    raise Raised("AttributeError")


def _subscript(vm: Machine, expr: ir.Subscript) -> Value:
    owner, index = evaluate(vm, expr.owner), evaluate(vm, expr.index)
    vm.at = expr.at
    return vm.item(owner, index)


def _spread(vm: Machine, exprs: Iterable[ir.Expr]) -> tuple[list[Value], Value | None]:
    """Return the known items, and what any further ones are like."""
    known: list[Value] = []
    rest = None
    for expr in exprs:
        if isinstance(expr, ir.Starred):
            more = _unpacked(vm, expr)
        elif rest or len(known) >= LONGEST:
            more = Items((evaluate(vm, expr),))
        else:
            known.append(evaluate(vm, expr))
            continue
        items = concatenate(vm, Items(tuple(known), rest), more)
        known, rest = list(items.known), items.rest
    return known, rest


def _unpacked(vm: Machine, expr: ir.Starred) -> Items:
    source = evaluate(vm, expr.value)
    if vm.open_recording:
        freezing.looped_over(vm, source, "*")
    return vm.iterate(source)


def _call(vm: Machine, expr: ir.Call) -> Value:
    callee = evaluate(vm, expr.callee)
    positional, more = _spread(vm, expr.positional)
    call = Call(positional, {}, more)
    for name, argument in expr.keywords:
        value = evaluate(vm, argument)
        if name:
            call.keywords[name] = value
            continue
        mapping = unwrapped(value)
        if not isinstance(mapping, Dict):
            mapping = vm.mapping({})
            update(vm, mapping, value)
        for key, item in mapping.state.items():
            if isinstance(key, str):
                call.keywords[key] = item
            else:
                call.more_keywords = item
    vm.at = expr.at
    return vm.call(callee, call)


def _binary(vm: Machine, expr: ir.Binary) -> Value:
    left, right = evaluate(vm, expr.left), evaluate(vm, expr.right)
    vm.at = expr.at
    return vm.binary(expr.op, left, right)


def _unary(vm: Machine, expr: ir.Unary) -> Value:
    if expr.op == "not":
        return decide(vm, expr, "not").value
    operand = evaluate(vm, expr.operand)
    vm.at = expr.at
    return operators.unary(vm, expr.op, operand)


def _logical(vm: Machine, expr: ir.Logical) -> Value:
    return short_circuit(vm, expr.op, decide(vm, expr.left, expr.op), lambda: evaluate(vm, expr.right))


def _conditional(vm: Machine, expr: ir.Conditional) -> Value:
    decision = decide(vm, expr.test, "if")
    return follow(vm, decision, lambda: evaluate(vm, expr.then), lambda: evaluate(vm, expr.otherwise))


def _display(vm: Machine, expr: ir.Display) -> Value:
    known, rest = _spread(vm, expr.items)
    items = Items(tuple(known), rest)
    return vm.seq(expr.kind, distinct(vm, items) if expr.kind == "set" else items)


def _dict_display(vm: Machine, expr: ir.DictDisplay) -> Value:
    result = vm.mapping({})
    for key, value in expr.pairs:
        if key is None:
            update(vm, result, evaluate(vm, value))
        else:
            put(vm, result, evaluate(vm, key), evaluate(vm, value))
    return result


def _comprehension(vm: Machine, expr: ir.Comprehension) -> Value:
    outer = vm.frame
    frame = Frame(vm.new_store(), outer, receiver=outer.receiver)
    source = evaluate(vm, expr.loop.source)

    def produce(receive: Receiver) -> None:
        frame.on_yield = receive
        with vm.setting(frame=frame, statement=vm.statement, arms=vm.arms, trace=generators.link_from(vm, outer)):
            loops.run_over(vm, expr.loop, source)

    if expr.kind == "iterator":
        return generators.lazy(vm, produce, outer, source, is_own=vm.is_own(expr.at))
    produced = generators.collect(vm, produce)
    if expr.kind == "dict":
        result = vm.mapping({})
        update(vm, result, produced)
        return result
    return vm.seq(expr.kind, distinct(vm, produced.items) if expr.kind == "set" else produced.items)


def _text(vm: Machine, expr: ir.Text) -> Value:
    pieces: list[Value] = []
    turn = None
    for part in expr.parts:
        if isinstance(part, str):
            pieces.append(Const(part))
            continue
        field, conversion, spec = part
        value, form = evaluate(vm, field), _text(vm, spec) if spec else None
        vm.at = field.at
        pieces.append(formatted(vm, value, conversion, form))
        turn = freezing.TURN if freezing.follows_a_loop(value) else turn
    return freezing.tagged(concatenated(pieces), turn) if turn else concatenated(pieces)


def _walrus(vm: Machine, expr: ir.Walrus) -> Value:
    value, frame = evaluate(vm, expr.value), vm.frame
    while frame.parent and not (frame.code or frame.namespace):  # It reaches out of comprehensions.
        frame = frame.parent
    vm.write(frame.home_of(expr.name), expr.name, value)
    return value


def _yield(vm: Machine, expr: ir.Yield) -> Value:
    value, on_yield = evaluate(vm, expr.value), vm.frame.on_yield
    if on_yield and expr.delegates:
        generators.delegate(vm, value, on_yield)
    elif on_yield:
        on_yield(value)
    return Unknown("what a generator is sent or returns")


def _function(vm: Machine, expr: ir.Function) -> Value:
    defaults = {each.name: evaluate(vm, each.default) for each in expr.parameters if each.default}
    function = Function(expr, vm.frame, defaults, vm.new_store())
    has_no_start = expr.name == "lambda" or not vm.frame.namespace or not expr.at.snippet.is_definition
    if has_no_start and not vm.stack and vm.is_own(expr.at):
        vm.closures[expr] = function
    return function


def _starred(vm: Machine, expr: ir.Starred) -> Seq:
    return vm.seq("tuple", vm.iterate(evaluate(vm, expr.value)))


_EVALUATORS: dict[type[ir.Expr], Callable[[Machine, Any], Value]] = {
    ir.Expr: lambda vm, expr: Unknown("an expression that is not modelled"),
    ir.Constant: _constant,
    ir.Attribute: _attribute,
    ir.Subscript: _subscript,
    ir.Slice: lambda vm, expr: Slice(tuple(evaluate(vm, bound) if bound else NONE for bound in expr.bounds)),
    ir.Starred: _starred,
    ir.Call: _call,
    ir.Binary: _binary,
    ir.Unary: _unary,
    ir.Logical: _logical,
    ir.Conditional: _conditional,
    ir.Display: _display,
    ir.DictDisplay: _dict_display,
    ir.Comprehension: _comprehension,
    ir.Text: _text,
    ir.Walrus: _walrus,
    ir.Yield: _yield,
    ir.Function: _function,
    ir.Class: classes.define,
}
