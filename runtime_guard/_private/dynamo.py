"""Keeping Dynamo out of the guard's own code.

While a compiled function runs, Dynamo tries to compile every Python frame that starts, a write hook's included.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

# The C module, since importing `torch._dynamo` takes seconds.
_frames: Any = torch._C._dynamo.eval_frame
_set_frame_handler = _frames.set_eval_frame


def never_compile(function: F) -> F:
    """Have Dynamo pass over this function's own frame, at no cost per call. What it calls is not covered."""
    if hasattr(_frames, "set_code_exec_strategy"):
        strategy = _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.DEFAULT)
        _frames.set_code_exec_strategy(function.__code__, strategy)
    else:
        _frames.skip_code(function.__code__)
    return function


def eager(function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` and all that it calls without Dynamo. Compiled code that calls it breaks its graph there."""

    @functools.wraps(function)
    @never_compile
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        handler = _set_frame_handler(None)
        try:
            return function(*args, **kwargs)
        finally:
            _set_frame_handler(handler)

    vars(run)["_torchdynamo_disable"] = True
    return run
