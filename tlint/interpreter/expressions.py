"""Evaluates expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from tlint.python_model.dicts import put, update
from tlint.python_model.registry import builtin
from tlint.python_model.sequences import concatenate, distinct
from tlint.syntax import ir
from tlint.torch_model.escapes import format_value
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
    Seq,
    Slice,
    Unknown,
    Value,
    as_str,
    from_fact,
    unwrapped,
)

from . import classes, loops, operators
from .conditions import decide, follow
from .frames import Frame

if TYPE_CHECKING:
    from .machine import Machine


def evaluate(vm: Machine, expr: ir.Expr) -> Value:
    value = _EVALUATORS[type(expr)](vm, expr)
    if vm.witness:
        vm.witness.evaluated(vm, expr, value)
    return value


def _constant(vm: Machine, expr: ir.Constant) -> Value:
    value = expr.value
    return NONE if value is None else TRUE if value is True else FALSE if value is False else Const(value)


def _name(vm: Machine, expr: ir.Name) -> Value:
    return vm.frame.lookup(expr.name) or builtin(expr.name) or Unknown(f"`{expr.name}`")


def _attribute(vm: Machine, expr: ir.Attribute) -> Value:
    owner = evaluate(vm, expr.owner)
    vm.at = expr.at
    return vm.attribute(owner, expr.name)


def _subscript(vm: Machine, expr: ir.Subscript) -> Value:
    owner, index = evaluate(vm, expr.owner), evaluate(vm, expr.index)
    vm.at = expr.at
    return vm.item(owner, index)


def _spread(vm: Machine, exprs: Iterable[ir.Expr]) -> Items:
    items = Items()
    for expr in exprs:
        more = vm.iterate(evaluate(vm, expr.value)) if isinstance(expr, ir.Starred) else Items((evaluate(vm, expr),))
        items = concatenate(vm, items, more)
    return items


def _call(vm: Machine, expr: ir.Call) -> Value:
    callee = evaluate(vm, expr.callee)
    positional = _spread(vm, expr.positional)
    call = Call(list(positional.known), {}, positional.rest)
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
        decision = decide(vm, expr, "not")
        is_mode = isinstance(decision.value, Plain) and decision.value.hint == "training"
        return decision.value if is_mode and decision.fact is None else from_fact(decision.fact, decision.value)
    operand = evaluate(vm, expr.operand)
    vm.at = expr.at
    return operators.unary(vm, expr.op, operand)


def _logical(vm: Machine, expr: ir.Logical) -> Value:
    left = decide(vm, expr.left, expr.op)
    is_compound = isinstance(expr.left, ir.Logical) or (isinstance(expr.left, ir.Unary) and expr.left.op == "not")

    def stop() -> Value:
        if isinstance(expr.left, ir.Logical) and left.fact is not None and isinstance(left.value, Const):
            return left.value if bool(left.value.value) == left.fact else from_fact(left.fact)
        if is_compound and (isinstance(expr.left, ir.Unary) or isinstance(left.value, Plain | Const)):
            return from_fact(expr.op == "or")
        is_flag = isinstance(left.value, Plain) and left.value.kind == "bool" and not left.value.hint
        if isinstance(expr.left, ir.Name) and left.fact is None:
            return from_fact(expr.op == "or") if is_flag else evaluate(vm, expr.left)  # It has been narrowed.
        return from_fact(expr.op == "or") if is_flag else left.value

    def go_on() -> Value:
        return evaluate(vm, expr.right)

    return follow(vm, left, go_on, stop) if expr.op == "and" else follow(vm, left, stop, go_on)


def _conditional(vm: Machine, expr: ir.Conditional) -> Value:
    decision = decide(vm, expr.test, "if")
    return follow(vm, decision, lambda: evaluate(vm, expr.then), lambda: evaluate(vm, expr.otherwise))


def _display(vm: Machine, expr: ir.Display) -> Value:
    items = _spread(vm, expr.items)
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
    if outer.cls:  # The first iterable may name a member of the class.
        frame.parent = Frame(outer.variables, outer.parent, outer.namespace)
    produced = loops.collect_yields(vm, frame)
    with vm.setting(frame=frame, statement=vm.statement, ways=vm.ways):
        vm.run(expr.body)
    if expr.kind == "dict":
        result = vm.mapping({})
        update(vm, result, produced)
        return result
    return vm.seq(expr.kind, distinct(vm, produced.items) if expr.kind == "set" else produced.items)


def _text(vm: Machine, expr: ir.Text) -> Value:
    pieces: list[str | None] = []
    for part in expr.parts:
        if isinstance(part, str):
            pieces.append(part)
            continue
        value = evaluate(vm, part[0])
        vm.at = part[0].at
        pieces.append(as_str(format_value(vm, value, has_spec=part[1])))
    return Plain("str") if None in pieces else Const("".join(filter(None, pieces)))


def _walrus(vm: Machine, expr: ir.Walrus) -> Value:
    value = evaluate(vm, expr.value)
    vm.write(vm.frame.home_of(expr.name), expr.name, value)
    return value


def _yield(vm: Machine, expr: ir.Yield) -> Value:
    value, on_yield = evaluate(vm, expr.value), vm.frame.on_yield
    if on_yield and expr.delegates:
        items = vm.iterate(value)
        for item in items.known:
            on_yield(item)
        if rest := items.rest:
            vm.either(lambda: on_yield(rest) or NONE, lambda: NONE)
    elif on_yield:
        on_yield(value)
    return NONE


def _function(vm: Machine, expr: ir.Function) -> Value:
    defaults = {each.name: evaluate(vm, each.default) for each in expr.parameters if each.default}
    return Function(expr, vm.frame, defaults, vm.new_store())


def _starred(vm: Machine, expr: ir.Starred) -> Seq:
    return vm.seq("tuple", vm.iterate(evaluate(vm, expr.value)))


_EVALUATORS: dict[type[ir.Expr], Callable[[Machine, Any], Value]] = {
    ir.Expr: lambda vm, expr: Unknown("an expression that is not modelled"),
    ir.Constant: _constant,
    ir.Name: _name,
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
