"""The transforms that record a graph: `compile`, the exporters, `jit.trace`, `fx` and `functionalize`."""

from __future__ import annotations

from dataclasses import replace

from tlint.machine.machine import Machine
from tlint.machine.registry import transform_model
from tlint.syntax.places import Place
from tlint.tensors import module_tree
from tlint.tensors.operands import fresh
from tlint.values.kinds import (
    FALSE,
    NONE,
    Builtin,
    Call,
    Class,
    Const,
    Dict,
    Seq,
    Unknown,
    Value,
    as_flag,
    as_str,
    is_none,
    unwrapped,
)
from tlint.values.paths import Why
from tlint.vocabulary.transform_table import TRANSFORMS, Calling, TransformRow
from tlint.vocabulary.transforms import Level, Mode

from . import boundary, dynamic_sizes, recordings, tracer_settings
from .boundary import Transform
from .recompiles import Specializations
from .replays import Replay, training_steps


def _level(vm: Machine, row: TransformRow, call: Call) -> Level:
    def option(name: str) -> Value | None:
        default = Const(row.options[name]) if name in row.options else None
        return call.get(*row.place(name)) or (Unknown("an option") if call.more_keywords else default)

    level = Level(row.modes[0], row.level_name)
    if level.mode is Mode.COMPILE:
        fullgraph, dynamic = as_flag(option("fullgraph")), as_flag(option("dynamic"))
        settings = tracer_settings.dynamo_settings(vm)
        return replace(
            level, fullgraph=fullgraph, dynamic=dynamic, backend=as_str(option("backend")), settings=settings
        )
    if level.mode is Mode.EXPORT:
        is_dynamic = not is_none(call.get(*row.place("dynamic_shapes")))
        return replace(level, fullgraph=as_flag(option("strict"), None), dynamic=is_dynamic)
    if level.mode is Mode.MAKE_FX and as_str(option("tracing_mode")) != "real":
        return replace(level, mode=Mode.EXPORT)  # It runs on tensors without values.
    return level


@transform_model(Calling.WRAPS)
def _wrap(row: TransformRow, vm: Machine, options: Call) -> Value:
    name, function = row.level_name, options.at(*row.place(row.functions[0]))
    if is_none(function):
        return Builtin(name, lambda call: _wrap(row, vm, options.with_positional(call.positional)))
    if as_flag(options.get(None, "disable")) or isinstance(function, Class):
        return function
    specializations = Specializations()

    def run(call: Call, site: Place) -> Value:
        if row.modes[0] is Mode.COMPILE and tracer_settings.runs_eagerly(vm) and not call.is_assumed:
            vm.log.sites.setdefault(site, name)
            return vm.call(function, call)
        transform = Transform(name, site, function, (_level(vm, row, options),))
        if row.gives == "replay":
            return _capture(vm, transform, call).value(vm)
        result, recording = recordings.record(vm, transform, call)
        specializations.judge(vm, recording, is_assumed=call.is_assumed)
        return recordings.leave(vm, transform, result)

    return boundary.transformed(vm, name, function, run)


def _examples(vm: Machine, arguments: Value, keywords: Value, *, is_assumed: bool) -> Call:
    call = Call([] if is_none(arguments) else [arguments], is_assumed=is_assumed)
    if isinstance(arguments, Seq):
        call.positional, call.more = list(arguments.items.known), arguments.items.rest
    elif isinstance(arguments, Unknown):
        call.more = arguments
    if isinstance(keywords := unwrapped(keywords), Dict):
        call.keywords = {key: value for key, value in keywords.state.items() if isinstance(key, str)}
    return call


def _proxies(vm: Machine, function: Value, concrete: Value) -> Call:
    """Every parameter gets a proxy, even one that has a default."""
    named = [each for each in boundary.parameters_of(vm, function) if each.kind not in ("*", "**")]
    if not (named and (is_none(concrete) or isinstance(concrete, Dict))):
        return Call(more=Unknown("an argument that torch makes up", why=Why.CALLER), is_assumed=True)
    fixed = concrete.state if isinstance(concrete, Dict) else {}
    return Call([], {each.name: fixed.get(each.name) or fresh(vm) for each in named}, is_assumed=True)


def _capture(vm: Machine, transform: Transform, examples: Call) -> Replay:
    level, function, first = transform.levels[0], transform.function, len(vm.log.occurrences)
    if level.mode is Mode.EXPORT and module_tree.is_module(module := boundary.innermost(function)):
        for *_, tensor in (*module_tree.tensors(module, "parameter"), *module_tree.tensors(module, "buffer")):
            vm.heap.set(tensor, received=tensor.received | {level})
    if level.mode is Mode.FX:
        tracer_settings.hide_wrapped_names(vm)
    result, recording = recordings.record(vm, transform, examples)
    recordings.judge_frozen(vm, recording, [])
    # fx keeps the stock layers as modules, each with its mode.
    training = [] if level.mode is Mode.FX else training_steps(function, vm.log.occurrences[first:])
    return Replay(recording, function, examples, recordings.leave(vm, transform, result), training)


@transform_model(Calling.EXAMPLES)
def _run_on_examples(row: TransformRow, vm: Machine, call: Call) -> Value:
    def given(name: str) -> Value:
        return call.at(*row.place(name))

    function = given(row.functions[0])
    if is_none(function):
        return Unknown(f"the result of `{row.name}`")
    if row.examples:
        arguments, keywords, *_ = (*map(given, row.examples.split()), NONE)
        examples = _examples(vm, arguments, keywords, is_assumed=call.is_assumed)
    else:
        examples = _proxies(vm, function, given("concrete_args"))
    if row.name == "onnx.export":
        return _export_to_onnx(vm, function, examples, call)
    replay = _capture(vm, Transform(row.level_name, vm.at, function, (_level(vm, row, call),)), examples)
    if row.modes[0] is Mode.EXPORT:
        trials = dynamic_sizes.of_export(vm, replay.recording, function, examples, given("dynamic_shapes"))
        recordings.judge_frozen(vm, replay.recording, trials)
    if call.is_assumed or not vm.premises.sees_whole_program:
        replay.hand_over(vm)
    return replay.value(vm)


def _export_to_onnx(vm: Machine, module: Value, examples: Call, call: Call) -> Value:
    """The newer exporter runs `export`. The older one runs `jit.trace`, in evaluation mode unless it is told not to."""
    name = TRANSFORMS["onnx.export"].name
    is_new = None if call.more_keywords else as_flag(call.get(None, "dynamo"), vm.log.conditions.torch >= (2, 9))
    if is_new is None:
        vm.unchecked("cannot tell which ONNX exporter runs")
    elif is_new:
        replay = _capture(vm, Transform(name, vm.at, module, (Level(Mode.EXPORT, name),)), examples)
        trials = dynamic_sizes.of_export(vm, replay.recording, module, examples, call.get(None, "dynamic_shapes"))
        recordings.judge_frozen(vm, replay.recording, trials)
        replay.serve(vm)
    else:
        mode = (
            module.attributes.get("training")
            if module_tree.is_module(module) and "training" not in call.keywords
            else None
        )
        if mode:
            vm.invoke(vm.attribute(module, "train"), FALSE)
        replay = _capture(vm, Transform(name, vm.at, module, (Level(Mode.TRACE, name),)), examples)
        trials = dynamic_sizes.of_onnx(call.get(None, "input_names"), call.get(None, "dynamic_axes"))
        recordings.judge_frozen(vm, replay.recording, trials)
        if mode:
            vm.invoke(vm.attribute(module, "train"), mode)
    return Unknown("an ONNX program")


@transform_model(Calling.METHODS)
def _run_methods(row: TransformRow, vm: Machine, call: Call) -> Value:
    if isinstance(methods := call.at(*row.place(row.examples)), Dict):
        for name, arguments in list(methods.state.items()):
            method = vm.attribute(call.at(*row.place(row.functions[0])), str(name))
            transform = Transform(row.level_name, vm.at, method, (_level(vm, row, call),))
            _capture(vm, transform, _examples(vm, arguments, NONE, is_assumed=False))
    return Unknown("a traced module")
