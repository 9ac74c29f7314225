"""Attention layers leave their fused kernels when any function mode is on, which changes their results."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from . import function_modes
from .dynamo import never_compile

_LAYER_MODULES = ("torch.nn.modules.activation", "torch.nn.modules.transformer")
_overrides: Any = torch.overrides
_original = _overrides.has_torch_function
_hidden: list[TorchFunctionMode] = []


@never_compile
def _has_torch_function(arguments: Iterable[object]) -> Any:
    if function_modes.compiler_is_running() or not _hidden:
        return _original(arguments)
    if sys._getframe(1).f_globals.get("__name__") not in _LAYER_MODULES:
        return _original(arguments)
    with function_modes.switched(_hidden[0], on=False):
        return _original(arguments)


# TorchScript knows this test by identity, and would otherwise try to compile the replacement.
torch.jit._builtins._register_builtin(_has_torch_function, "aten::has_torch_function")


def hide(mode: TorchFunctionMode) -> None:
    """Keep a mode out of the sight of these layers' test."""
    _hidden[:] = [mode]
    _overrides.has_torch_function = _has_torch_function


def stop_hiding() -> None:
    _hidden.clear()
    _overrides.has_torch_function = _original
