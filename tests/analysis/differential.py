"""Runs a function in Python and in the interpreter, and compares what its calls of `probe` are given.

`known(value)`: the interpreter must work out exactly this value, as often as Python passes here.
`allows(value)`: the interpreter must come here, and what it holds must not rule the value out.
`unknown(value)`: Python gets the value back, and the interpreter learns nothing of it.

Each parameter of the function is a flag. Python tries every combination, and the interpreter knows none.
"""

import copy
import importlib
import inspect
import itertools
import sys
import types
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

from tlint.analysis.machines import machine_for
from tlint.analysis.request import Request
from tlint.analysis.stack import with_deep_stack
from tlint.analysis.starts import Start
from tlint.interpreter.imports import module_at
from tlint.machine.registry import find_model
from tlint.program.files import Files
from tlint.program.modules import Program
from tlint.values.kinds import NONE, REST, Const, Dict, Plain, Seq, Union, Unknown
from tlint.vocabulary.rule import Conditions

PLAIN_TYPES = {"int": (int,), "float": (float,), "number": (int, float), "bool": (bool,), "str": (str,)}


def disagreements(root, module, name):
    """Return a line of text for each probe on which the two differ."""
    concrete, flags = _run_in_python(root, module, name)
    abstract = _interpret(root, module, name, flags)
    assert concrete, "the function reaches no probe"
    faults = []
    for place in sorted({*concrete, *abstract}):
        (file, line, probe), runs, held = place, concrete[place], abstract[place]
        if probe == "known":
            agrees = bool(runs) and all(_same(run, held) for run in runs.values())
        else:
            agrees = all(any(_allows(each, value) for each in held) for run in runs.values() for value in run)
        if not agrees:
            faults.append(f"{file}:{line}: Python has {list(runs.values())}, the interpreter {list(map(_show, held))}")
    return faults


def _run_in_python(root, module, name):
    records, flags = defaultdict(lambda: defaultdict(list)), ()

    def recorder(kind):
        def record(*values):
            caller = inspect.currentframe().f_back
            records[Path(caller.f_code.co_filename).name, caller.f_lineno, kind][flags].append(copy.deepcopy(values))

        return record

    probe = types.SimpleNamespace(known=recorder("known"), allows=recorder("allows"), unknown=lambda value: value)
    with patch.dict(sys.modules, probe=probe), patch.object(sys, "path", [str(root), *sys.path]):
        importlib.invalidate_caches()
        function = getattr(importlib.import_module(module), name)
        count = function.__code__.co_argcount
        for flags in itertools.product((True, False), repeat=count):
            function(*flags)
    return records, count


def _interpret(root, module, name, flags):
    records = defaultdict(list)

    def record(vm, call):
        values = vm.map_leaves(vm.seq("tuple", call.positional), lambda leaf: leaf)
        records[Path(vm.at.path).name, vm.at.span.line, call.member].append(values)
        return NONE

    path = str(Path(root, *module.split(".")).with_suffix(".py"))
    files = tuple(map(str, Path(root).rglob("*.py")))
    request = Request(files, files, (str(root),), (), Conditions((2, 13)))
    vm = machine_for(Program(Files({}), files, request.roots, ()), request, Start(path))
    models = {"probe.known": record, "probe.allows": record}
    with patch("tlint.interpreter.calls.find_model", lambda name: models.get(name) or find_model(name)):
        with_deep_stack(
            lambda: vm.invoke(vm.attribute(module_at(vm, path), name), *(Plain("bool") for _ in range(flags)))
        )
    assert vm.log.internal_errors == []
    return records


def _same(values, held):
    return len(values) == len(held) and all(_allows(a, b, exactly=True) for a, b in zip(held, values, strict=True))


def _allows(held, value, exactly=False):
    if isinstance(held, Const):
        return type(held.value) is type(value) and held.value == value
    if isinstance(held, Seq):
        return _allows_items(held, value, exactly)
    if isinstance(held, Dict):
        if not isinstance(value, dict) or (exactly and list(held.state) != list(value)):
            return False
        slots = [held.state.get(key) or held.state.get(REST) for key in value]
        return all(slot and _allows(slot, each, exactly) for slot, each in zip(slots, value.values(), strict=True))
    if exactly:
        return False
    if isinstance(held, Union):
        return any(_allows(each, value) for each in held.options)
    return type(value) in PLAIN_TYPES[held.kind] if isinstance(held, Plain) else isinstance(held, Unknown)


def _allows_items(held, value, exactly):
    known, rest = held.items.known, held.items.rest
    if held.kind != type(value).__name__ or len(value) < len(known) or (rest and exactly):
        return False
    if held.kind == "set":
        fits = all(any(_allows(each, item, exactly) for each in held.items.all) for item in value)
        return fits and (bool(rest) or len(value) == len(known))
    parts = [*known, *[rest] * (len(value) - len(known))]
    return all(part and _allows(part, item, exactly) for part, item in zip(parts, value, strict=True))


def _show(held):
    if isinstance(held, Seq):
        return (held.kind, *map(_show, held.items.known), *([..., _show(held.items.rest)] if held.items.rest else []))
    if isinstance(held, Dict):
        return {key: _show(value) for key, value in held.state.items()}
    if isinstance(held, Union):
        return ("either", *map(_show, held.options))
    return held.value if isinstance(held, Const) else f"<{getattr(held, 'kind', type(held).__name__)}>"
