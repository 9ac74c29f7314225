"""Ordinary calls of each operator: from a recipe, else from torch's OpInfo samples, else a guess that runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db

from .calls import Call, error_of
from .catalog import Entry, parameters
from .recipes import NOT_RUN, RECIPES, Arguments, arguments, floats

_SAMPLES_READ = 300
_SAMPLES_KEPT = 16
_DTYPES = (torch.float32, torch.int64, torch.complex64)
#: The tables describe an operator without these, and the analyzer reads them at the call.
_OPTIONS = {"dtype", "device", "requires_grad", "inplace", "return_indices"}


def sample_calls(entry: Entry) -> list[Call]:
    """Return calls that run, the one with the fewest arguments first."""
    if entry.name.startswith(NOT_RUN):
        return []
    torch.manual_seed(0)
    base = entry.name.removesuffix("_")
    recipe = RECIPES.get(entry.name) or RECIPES.get(base)
    if recipe:
        calls = _running(entry, recipe())
    else:
        # `torch.kl_div` and its kin number their reductions, so the samples of their `F.` namesakes mislead.
        infos = [] if "." not in base and "reduction" in parameters(entry) else _infos_of(base)
        calls = [call for info in infos for call in _spread(_running(entry, _samples(info)))]
        calls = calls or _running(entry, [arguments(floats(3, 4)), arguments(floats(3, 4), floats(3, 4))])[:1]
    return sorted(calls, key=lambda call: len(call.args) + len(call.kwargs))


def with_python_numbers(call: Call) -> list[Call]:
    """Return the forms of a binary call, if it has any, in which a number takes the place of a tensor."""
    if len(call.args) != 2 or not all(isinstance(argument, torch.Tensor) for argument in call.args):
        return []
    forms = [replace(call, args=(call.args[0], 2.0)), replace(call, args=(2.0, call.args[1]))]
    return [form for form in forms if not error_of(form.fresh())]


def _running(entry: Entry, candidates: list[Arguments]) -> list[Call]:
    names = parameters(entry)
    calls = [Call(entry.run, args, kwargs, names) for args, kwargs in candidates]
    return [call.fresh() for call in calls if not error_of(call.fresh())]


def _spread(calls: list[Call]) -> list[Call]:
    return calls[:: len(calls) // _SAMPLES_KEPT + 1]


@cache
def _infos_by_name() -> dict[str, list[Any]]:
    infos = defaultdict(list)
    for info in op_db:
        for name in (info.name, *(alias.name for alias in info.aliases)):
            infos[name.replace("nn.functional.", "F.")].append(info)
    return dict(infos)


def _infos_of(name: str) -> list[Any]:
    """Return an operator's OpInfos, or those of a namesake, whose samples often fit."""
    bare = name.rpartition(".")[2]
    namesakes = (
        name,
        bare,
        f"F.{bare}",
        f"linalg.{bare}",
        name.removesuffix("_copy"),
        name.removesuffix("_with_indices"),
    )
    return next((_infos_by_name()[each] for each in namesakes if each in _infos_by_name()), [])


def _samples(info: Any) -> list[Arguments]:
    dtype = next((dtype for dtype in _DTYPES if dtype in info.supported_dtypes("cpu")), None)
    if dtype is None:
        return []
    return list(_ordinary(islice(info.sample_inputs("cpu", dtype), _SAMPLES_READ)))


def _ordinary(samples: Iterator[Any]) -> Iterator[Arguments]:
    """Leave out the edge cases, which take short cuts: empty tensors, single numbers and sparse layouts."""
    for sample in samples:
        args = (sample.input, *sample.args)
        kwargs = {name: value for name, value in sample.kwargs.items() if name not in _OPTIONS}
        tensors = Call(print, args, kwargs).all_tensors()
        if any(tensor.numel() == 0 or tensor.layout != torch.strided for tensor in tensors):
            continue
        if not tensors or tensors[0].numel() > 1:
            yield args, kwargs
