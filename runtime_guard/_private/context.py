"""The state of the calling thread that decides what an operator returns."""

from __future__ import annotations

from typing import Any

import torch
from torch.autograd import forward_ad

from . import TORCH_VERSION

_C: Any = torch._C


def is_transformed() -> bool:
    """Tell whether a transform, a forward-mode level or the JIT tracer has to see the operators that run now."""
    return (
        _C._functorch.peek_interpreter_stack() is not None
        or forward_ad._current_level >= 0
        or _C._get_tracing_state() is not None
    )


def ambient_settings() -> tuple[object, ...]:
    """Return the grad mode, the autocast state and the default dtype."""
    if TORCH_VERSION >= (2, 4):
        autocast = [torch.is_autocast_enabled(on) and torch.get_autocast_dtype(on) for on in ("cpu", "cuda")]
    else:
        autocast = [
            torch.is_autocast_cpu_enabled() and torch.get_autocast_cpu_dtype(),
            torch.is_autocast_enabled() and torch.get_autocast_gpu_dtype(),
        ]
    return (torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.get_default_dtype(), *autocast)


def is_traced_value(tensor: torch.Tensor) -> bool:
    """Tell whether a tensor is of a subclass that handles operators itself, as those of `export` do."""
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
