"""Calls: binds arguments, enters functions, and bounds the work by summaries."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial

from tlint.capture.calls import called
from tlint.machine.machine import Context, Machine
from tlint.machine.registry import find_model
from tlint.sources.errors import SourceError
from tlint.syntax import ir
from tlint.syntax.remembering import remembered
from tlint.tensors.opaque import call_external, call_unknown, call_value, weights_of
from tlint.tensors.presumed import heed_annotation
from tlint.values.graph import Link, now
from tlint.values.join import Join
from tlint.values.kinds import (
    NONE,
    REST,
    Builtin,
    Call,
    Class,
    Descriptor,
    External,
    Function,
    Instance,
    Manager,
    Method,
    Plain,
    Receiver,
    Union,
    Unknown,
    Value,
    is_none,
    pending_in,
)
from tlint.values.scopes import Exit, Frame
from tlint.values.signals import OutOfSteps, Raised, TooCostly
from tlint.values.tensors import Tensor
from tlint.values.trees import another
from tlint.vocabulary.transform_table import TRANSFORMS

from . import classes, generators
from .branching import rejoin, silence
from .imports import is_missing
from .summaries import leaves_used, reuse, signature

#: A function is entered this often in one context; after that its last result stands for it.
_RUNS_BEFORE_SUMMARY = 16
#: The same for one that only computes a tensor from tensors, under a transform.
_RUNS_BEFORE_PURE_SUMMARY = 4
#: A shorter call is always run, since a summary leaves out what it changes.
_STEPS_WORTH_A_SUMMARY = 3
#: How deep a function may call itself with arguments that differ.
_DEEPEST_RECURSION = 8
#: How deep a method may call itself on other objects.
_DEEPEST_TREE = 40
#: `.grad` and the like are too common to count without a call. A decorator has none.
_TRANSFORM_WORDS = {
    word if row.is_distinctive or not (row.calls_at_once or row.gives == "gradient") else f"{word}("
    for row in TRANSFORMS.values()
    for word in row.words
}


def call(vm: Machine, callee: Value, arguments: Call) -> Value:
    if isinstance(callee, Method):
        return call(vm, callee.function, arguments.with_positional([callee.receiver, *arguments.positional]))
    if isinstance(callee, Function):
        return call_function(vm, callee, arguments)
    if isinstance(callee, External):
        generators.drain_arguments(vm, callee.name, arguments)
        if model := find_model(callee.name):
            result = model(vm, arguments.named(callee.name))
        else:
            result = call_external(vm, callee.name, arguments, is_missing=is_missing(callee.name))
        return called(vm, callee.name, arguments, result) if vm.open_recording and vm.recording else result
    if isinstance(callee, Builtin):
        return callee.run(arguments)
    if isinstance(callee, Class):
        if callee.members or callee.fields:
            return classes.call_class(vm, callee, arguments)
        return call(vm, External(callee.name), arguments)
    if isinstance(callee, Plain) and callee.kind == "array":
        return call(vm, Method(External("numpy.ndarray.__call__"), callee), arguments)
    if isinstance(callee, Instance) and (method := vm.member(callee.cls, "__call__", callee)):
        return call(vm, method, arguments)
    if isinstance(callee, Union):
        callees = [each for each in callee.options if not is_none(each)]
        return vm.each(callees, lambda each: call(vm, each, arguments), callee.why)
    if isinstance(callee, Descriptor):
        return call(vm, callee.function, arguments)
    if isinstance(callee, Manager):
        return _decorated(vm, callee, arguments.at(0))
    if isinstance(callee, Unknown):
        generators.drain_arguments(vm, "", arguments)
        return call_value(vm, callee, arguments)
    return call_value(vm, Unknown("a value that is called"), arguments)


def _decorated(vm: Machine, manager: Manager, function: Value) -> Value:
    def run(arguments: Call) -> Value:
        result = manager.around(lambda entered: call(vm, function, arguments))
        return generators.within(vm, manager, result) if generators.makes_one(function) else result

    return Builtin("decorated", run, function)


def call_function(vm: Machine, function: Function, arguments: Call, on_yield: Receiver | None = None) -> Value:
    code = function.code
    if code.is_generator and not on_yield:
        produce = partial(call_function, vm, function, arguments)
        return generators.lazy(vm, produce, function, *arguments.values, is_own=vm.is_own(code.at))
    is_affordable = vm.branches.afford(len(vm.arms)) or vm.finder.is_stub(code.at.path)
    if not is_affordable and (vm.stack or vm.active[code] or not _may_transform(code)):
        return _unfollowed(vm, _skip(vm, code, arguments, "lies behind too many undecided branches"), on_yield)
    if vm.given_up and _kind_of_call(function, arguments) in vm.given_up:
        return _unfollowed(vm, _skip(vm, code, arguments, "is too costly to follow"), on_yield)
    frame = Frame(vm.new_store(), function.closure, code=code, receiver=arguments.get(0))
    _bind(vm, function, arguments, frame)
    key = (function, vm.stack, vm.grad_enabled, *map(signature, frame.variables.values()))
    context = vm.contexts[key]
    on_receiver = code, frame.receiver if isinstance(frame.receiver, Instance) else None
    if context.active or vm.active[on_receiver] >= _DEEPEST_RECURSION or vm.active[code] >= _DEEPEST_TREE:
        return _unfollowed(vm, _skip(vm, code, arguments, "calls itself"), on_yield)
    context.runs += 1
    if context.summary:
        return reuse(vm, *context.summary, arguments)
    count = partial(_count_active, vm, context, on_receiver)
    frame.on_yield = on_yield and partial(_suspended, count, on_yield)
    count(1)
    taken, effects, began = vm.effort.taken, vm.side_effects, now()
    try:
        result = _enter_or_give_up(vm, function, frame, arguments)
    finally:
        count(-1)
    if context.runs < _RUNS_BEFORE_PURE_SUMMARY or on_yield or pending_in(result):
        return result
    takes_tensors = vm.stack and all(isinstance(value, Tensor) for value in arguments.values)
    is_plain_arithmetic = takes_tensors and isinstance(result, Tensor) and vm.side_effects == effects
    enough = _RUNS_BEFORE_PURE_SUMMARY if is_plain_arithmetic else _RUNS_BEFORE_SUMMARY
    if context.runs >= enough and vm.effort.taken - taken > _STEPS_WORTH_A_SUMMARY:
        touches_gradients = max(vm.history.last_touch_at, vm.history.gradients_hidden_at) > began
        context.summary = result, leaves_used(result, arguments, began), touches_gradients
    return result


def _count_active(vm: Machine, context: Context, on_receiver: tuple[ir.Function, Value | None], change: int) -> None:
    context.active += change
    vm.active[on_receiver] += change
    vm.active[on_receiver[0]] += change


def _suspended(count_active: Callable[[int], None], receive: Receiver, item: Value) -> None:
    """While its reader runs, a generator is not active, so another call of it is no recursion."""
    count_active(-1)
    try:
        receive(item)
    finally:
        count_active(1)


def _unfollowed(vm: Machine, result: Value, on_yield: Receiver | None) -> Value:
    """Return the result of a call that is not entered. A generator may yield anything."""
    if on_yield:
        generators.maybe(vm, lambda: on_yield(result))
    return result


@remembered
def _may_transform(code: ir.Function) -> bool:
    text = "\n".join(code.at.snippet.lines)
    return any(word in text for word in _TRANSFORM_WORDS)


def _enter(vm: Machine, frame: Frame) -> Value:
    code = frame.code
    assert code
    caller, at, statement, trace, arms = vm.frame, vm.at, vm.statement, vm.trace, vm.arms
    note = f"calls `{code.name}`" if code.name != "lambda" else "calls a lambda"
    vm.frame, vm.trace = frame, Link(trace, at, note, None, code.name)
    vm.log.entered.add(code)
    try:
        vm.step()
        try:
            ending = vm.run(code.body)
            exits = [ending if isinstance(ending, Exit) else Exit("return", NONE)]
        except Raised as raised:
            exits, failure = [], raised
        exits += rejoin(vm, "return") if frame.departed else ()
        for finish in reversed(frame.on_return):
            finish()
        if frame.unsure_from:
            silence(vm, vm.log.occurrences[frame.unsure_from[0] :], frame.unsure_from[1])
        if not exits:
            raise failure
        if len(exits) == 1:
            return exits[0].value
        return Join(vm.heap, why=max(each.why for each in exits)).all(each.value for each in exits) or NONE
    except (Raised, OutOfSteps, SourceError):
        raise
    except Exception as error:
        vm.fault(code.at.path, code.at.span.line, error)
        return Unknown(f"the result of `{code.name}`")
    finally:
        caller.has_skipped |= frame.has_skipped
        vm.frame, vm.at, vm.statement, vm.trace, vm.arms = caller, at, statement, trace, arms


def _kind_of_call(function: Function, arguments: Call) -> Hashable:
    return function, first.cls if isinstance(first := arguments.get(0), Instance) else None


def _enter_or_give_up(vm: Machine, function: Function, frame: Frame, arguments: Call) -> Value:
    """A call into a library that costs too much, or that seems to raise, is given up alone."""
    code, outer, used = function.code, vm.allowance, vm.branches.used
    is_own = vm.is_own(code.at)
    vm.allowance = allowance = None if is_own else outer or vm.effort.allowance()
    try:
        return _enter(vm, frame)
    except TooCostly as signal:
        if outer or signal.args[0] is not allowance:
            raise
        vm.given_up.add(_kind_of_call(function, arguments))
        cause = "is too costly to follow"
    except Raised:
        if is_own or not _is_misjudged(vm, code, is_outermost=not outer):
            raise
        cause = "seems to raise"
    finally:
        vm.allowance = outer
        if allowance and not outer:  # A library's branches do not use up the budget for the user's.
            vm.branches.used = min(vm.branches.used, max(used, vm.branches.allowed // 2))
    return _skip(vm, code, arguments, cause)


def _is_misjudged(vm: Machine, code: ir.Function, *, is_outermost: bool) -> bool:
    """A library call that is sure to raise, with nothing to catch it, is more likely our mistake."""
    if vm.handled or vm.catching or code.name.startswith("__getattr") or code.name == "__next__":
        return False
    return (vm.premises.sees_whole_program and not vm.arms) or (is_outermost and not ir.only_raises(code.body))


def _skip(vm: Machine, code: ir.Function, arguments: Call, cause: str) -> Value:
    vm.frame.has_skipped = True
    if code.name == "__init__" and isinstance(receiver := arguments.get(0), Instance):
        vm.heap.write(receiver.attributes, REST, Unknown("an attribute that a skipped constructor may set"))
    return call_unknown(vm, f"`{code.name}`, which {cause}", arguments, weights=weights_of(arguments.get(0)))


def _bind(vm: Machine, function: Function, arguments: Call, frame: Frame) -> None:
    positional, keywords, taken = arguments.positional, dict(arguments.keywords), 0
    for parameter in function.code.parameters:
        name = parameter.name
        value: Value | None
        if parameter.kind == "*":
            value = vm.seq("tuple", positional[taken:], arguments.more)
        elif parameter.kind == "**":
            value = vm.mapping({**keywords, REST: arguments.more_keywords} if arguments.more_keywords else keywords)
        elif parameter.kind == "positional" and taken < len(positional):
            value, taken = positional[taken], taken + 1
        else:
            value = keywords.pop(name, None)
            spread = (arguments.more if parameter.kind == "positional" else None) or arguments.more_keywords
            if value is None and name in function.defaults:
                # Unknown further arguments may or may not reach it.
                value = Unknown(f"`{name}`") if spread and not isinstance(spread, Unknown) else function.defaults[name]
            value = value or (spread and another(spread)) or Unknown(f"`{name}`")
        if isinstance(value, Tensor) and value.presumed and parameter.annotation:
            heed_annotation(vm, value, parameter.annotation)
        frame.variables[name] = value
