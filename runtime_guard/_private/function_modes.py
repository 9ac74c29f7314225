"""The stack of function modes, and Python functions of torch that the guard steps in front of."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .dynamo import never_compile

__tracebackhide__ = True
_C: Any = torch._C
_frames = _C._dynamo.eval_frame
_being_traced: Callable[[], bool] = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", lambda: False)


@never_compile
def _swap_for_frame_handler() -> object:
    handler = _frames.set_eval_frame(None)
    _frames.set_eval_frame(handler)
    return handler


_frame_handler = getattr(_frames, "get_eval_frame_callback", _swap_for_frame_handler)


@never_compile
def compiler_is_running() -> bool:
    """Tell whether Dynamo is tracing this call, or would trace the next function that is called."""
    return _being_traced() or _frame_handler() is not None


def intercept(handler: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that sends calls to `handler(original, ...)`, except under `torch.compile`."""

    def decorate(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        @never_compile
        def intercepted(*args: Any, **kwargs: Any) -> Any:
            if compiler_is_running():
                return original(*args, **kwargs)
            return handler(original, *args, **kwargs)

        return intercepted

    return decorate


def is_on(mode: TorchFunctionMode) -> bool:
    return any(_C._get_function_stack_at(index) is mode for index in range(_C._len_torch_function_stack()))


def push(mode: TorchFunctionMode) -> None:
    _C._push_on_torch_function_stack(mode)


def remove(mode: TorchFunctionMode) -> None:
    """Take a mode off this thread's stack, wherever it is."""
    stack = [_C._pop_torch_function_stack() for _ in range(_C._len_torch_function_stack())]
    for other in reversed(stack):
        if other is not mode:
            push(other)


@contextlib.contextmanager
def switched(mode: TorchFunctionMode, *, on: bool) -> Iterator[None]:
    """Have a mode on, or off, for the length of a block."""
    if is_on(mode) == on:
        yield
        return
    enter, leave = (push, remove) if on else (remove, push)
    enter(mode)
    try:
        yield
    finally:
        leave(mode)
