"""Calls out of the program while a graph is recorded."""

from __future__ import annotations

import builtins
import math
import operator
from typing import Literal

from tlint.machine.machine import Machine
from tlint.tensors.traced_sizes import size_along
from tlint.torch_facts.tables import tracer_outcomes
from tlint.values.graph import flat, merge
from tlint.values.kinds import Call, Plain, Seq, Value
from tlint.values.tensors import Tensor
from tlint.values.trees import leaves, tensors_in
from tlint.values.varying import Freeze, Varying
from tlint.vocabulary.capture_events import Frozen, Untraceable
from tlint.vocabulary.events import DynamicShape
from tlint.vocabulary.transforms import Level, Mode, Operand

from . import state
from .freezing import freeze, function_of, looped_over, tagged, text_used, varies

_KINDS: dict[Literal["logging", "autograd", "other"], tuple[str, ...]] = {
    "logging": ("builtins.print", "logging.", "warnings."),
    "autograd": ("torch.Tensor.backward", "torch.autograd."),
}
#: Where these raise, other rules say so.
_HAVE_EVENTS = ("torch.Tensor.backward", "torch.autograd.grad")
_CONSTRUCTORS = ("torch.tensor", "torch.as_tensor", "torch.FloatTensor", "torch.LongTensor")
_CLOCKS = frozenset(f"time.{name}" for name in ("time", "time_ns", "perf_counter", "monotonic", "process_time"))
_ITERATING = frozenset(f"builtins.{name}" for name in ("enumerate", "zip", "list", "tuple", "reversed", "map"))
_NUMBERS = frozenset(f"builtins.{name}" for name in ("int", "float"))
#: Dynamo draws these anew for each call, so it cannot decide a branch on one.
_DRAWS = frozenset(
    [f"random.{name}" for name in ("randint", "randrange", "uniform")]
    + [f"numpy.random.{name}" for name in ("rand", "randn", "randint", "random", "normal", "uniform", "choice")]
)


def called(vm: Machine, name: str, call: Call, result: Value) -> Value:
    """Look on at a call of something modelled or opaque, and return its result as the tracer has it."""
    _check_traceable(vm, name, call)
    state.list_passed(vm, name, call)
    first, member = call.at(0), name.rpartition(".")[2]
    if name in _CLOCKS:
        return _clock(vm, name)
    if member == "bincount" and "minlength" in call.keywords and (compilers := _compilers(vm)):
        # It fixes the shape in practice, but Dynamo cannot know that.
        vm.emit(DynamicShape(stack=vm.stack, op="bincount", operator=member, value=Operand(compilers)))
    if name in _DRAWS and isinstance(result, Plain):
        result.carried |= _compilers(vm)
    elif name in _CONSTRUCTORS and isinstance(first, Seq) and _is_jit(vm):
        for each in leaves(first):  # Of a size in a list, it takes only the value.
            use(tagged(each, freeze(vm, varies(each), name, "number")))
        _keep_numbers(vm, call, result)
    elif name.startswith("torch."):
        use(*call.values)
        _keep_numbers(vm, call, result)
    elif name in _ITERATING:
        for each in call.positional:
            looped_over(vm, each)
    elif name == "builtins.len" and isinstance(first, Tensor) and not (first.presumed or first.length_hidden_from):
        return tagged(result, freeze(vm, varies(size_along(vm, first, 0)), "len()", "number"))
    elif name == "builtins.len" and isinstance(first, Seq):
        looped_over(vm, first, "len()")
    elif name == "builtins.len" or name.startswith("builtins.str."):
        text_used(vm, first, f"{member}()")
    elif any(map(varies, call.positional)):
        return _of_numbers(vm, name, member, call, result)
    return result


def _is_jit(vm: Machine) -> bool:
    return vm.recording is not None and vm.recording.level.mode is Mode.TRACE


def _compilers(vm: Machine) -> frozenset[Level]:
    return frozenset(level for level in vm.stack if level.mode is Mode.COMPILE)


def use(*values: Value) -> None:
    """Note that the values go into a tensor."""
    for leaf in (leaf for value in values for leaf in leaves(value)):
        if varying := varies(leaf):
            varying.use()


def _keep_numbers(vm: Machine, call: Call, result: Value) -> None:
    """A trace holds a number that was read from a tensor, even where that only gives the result its size."""
    if _is_jit(vm) and isinstance(result, Tensor):
        given = [leaf for value in call.values for leaf in leaves(value)]
        numbers = flat(merge(*(each.node for each in given if isinstance(each, Plain))))
        if numbers and result not in given:
            result.own_node = merge(result.own_node, numbers)


def _of_numbers(vm: Machine, name: str, member: str, call: Call, result: Value) -> Value:
    given = call.positional
    if name == "builtins.range":
        freeze(vm, function_of(range, *given), "range()", "loop")
    elif name in _NUMBERS:
        return tagged(result, freeze(vm, function_of(getattr(builtins, member), *given), f"{member}()", "number"))
    elif name in ("math.ceil", "math.floor"):
        return tagged(result, freeze(vm, function_of(getattr(math, member), *given), name, "rounding"))
    elif name in ("math.sqrt", "math.log", "math.log2", "math.exp"):
        return tagged(result, freeze(vm, function_of(getattr(math, member), *given), name, "math"))
    elif name in ("builtins.min", "builtins.max") and len(given) == 2:
        choice = freeze(vm, function_of(operator.lt, *given), f"{member}()", "extremum")
        varying = function_of(getattr(builtins, member), *given)
        return tagged(result, Varying(varying.sources, varying.formula, varying.steps, choice.frozen if choice else ()))
    return result


def _clock(vm: Machine, name: str) -> Value:
    assert vm.recording
    reading = Freeze(vm.emit(Frozen(stack=vm.stack, op=name, what="clock")), Varying(), is_used=False)
    vm.recording.freezes.append(reading)
    return Plain("float", varies=Varying(frozen=(reading,)))


def _check_traceable(vm: Machine, name: str, call: Call) -> None:
    outcomes = tracer_outcomes(vm.log.conditions.torch).get(name)
    if not outcomes or (name == "builtins.print" and tensors_in(*call.positional)):  # That is an `Escape`.
        return
    tracers = ("compile",) if name in _HAVE_EVENTS else ("compile", "fullgraph", "strict", "export")
    if refused_by := frozenset(each for each in tracers if outcomes[each] != "ok"):
        op = name.removeprefix("builtins.").replace("logging.Logger", "logger").replace("torch.Tensor", "")
        kinds = [kind for kind, names in _KINDS.items() if name.startswith(names)]
        if "logging" in kinds and vm.log.is_behind_setting(vm.arms):
            return  # Whoever turns on a debug switch is not after one graph.
        vm.emit(Untraceable(stack=vm.stack, op=op, kind=kinds[0] if kinds else "other", refused_by=refused_by))
