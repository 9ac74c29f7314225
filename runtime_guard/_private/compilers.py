"""Where Dynamo, `torch.export` and the JIT tracer begin their work, and what they say when they fail."""

from __future__ import annotations

import inspect
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from traceback import FrameSummary
from types import CodeType, ModuleType
from typing import Any

import torch
from torch import Tensor

from . import TORCH_VERSION
from .dynamo import never_compile

_C: Any = torch._C

#: Each is a module, a class in it or "", and the names there that the guard replaces once it is imported.
COMPILE_FRAME = ("torch._dynamo.convert_frame", "", ("_compile",))
TRACED_LINE = ("torch._dynamo.symbolic_convert", "InstructionTranslatorBase", ("starts_line",))
EXPORT = ("torch.export._trace", "", ("_export", "_export_for_training"))
TRACES = (
    ("torch.jit._trace", "", ("trace_module",)),
    ("torch.jit", "", ("trace_module",)),
    ("torch._C", "", ("_create_function_from_trace", "_create_function_from_trace_with_dict")),
)
ONNX_TRACE = ("torch.jit", "", ("_get_trace_graph",))
FX_TRACE = ("torch.fx._symbolic_trace", "Tracer", ("trace",))
#: Where Dynamo records a graph break. The older record is not made for a function that is skipped as a whole.
BREAK = (
    ("torch._dynamo.symbolic_convert", "InstructionTranslatorBase", ("log_graph_break",))
    if TORCH_VERSION >= (2, 13)
    else ("torch._dynamo.output_graph", "GraphCompileReason", ("__post_init__",))
)

FRAME_SWITCH_MODULE = "torch._dynamo.eval_frame"

#: Dynamo answers these by breaking the graph, unless it was told not to.
_GRAPH_BREAKS = ("Unsupported", "SkipFrame", "UserError", "UncapturedHigherOrderOpError", "RecompileLimitExceeded")


@dataclass(frozen=True)
class Compilation:
    code: CodeType
    fullgraph: bool
    dynamic: bool
    backend: str | None
    arguments: object
    #: Which compilation of this code for these modules it is.
    count: int
    #: The latest of the graphs that did not fit.
    previous: Any

    @classmethod
    def of(cls, compile_frame: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Compilation:
        given = inspect.signature(compile_frame).bind_partial(*args, **kwargs).arguments
        dynamic = not getattr(sys.modules["torch._dynamo.config"], "assume_static_by_default", True)
        backend = getattr(given.get("compiler_fn"), "_compiler_name", None)
        count = 1 + getattr(given.get("cache_size"), "num_cache_entries_with_same_id_matched_objs", 0)
        fullgraph, previous = bool(given["one_graph"]), given.get("cache_entry")
        return cls(given["code"], fullgraph, dynamic, backend, given.get("locals"), count, previous)

    def failed_check(self) -> list[FrameSummary]:
        """Return where the program used what made the last graph unfit, on a torch that keeps this."""
        checks = getattr(self.previous, "guard_manager", None)
        outcome = checks.check_verbose(self.arguments) if hasattr(checks, "check_verbose") else None  # type: ignore[union-attr]
        return list(getattr(outcome, "user_stack", None) or ())


@dataclass(frozen=True)
class Break:
    #: Dynamo's name for its cause.
    kind: str
    frames: list[FrameSummary]

    @classmethod
    def of(cls, record: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Break | None:
        given = inspect.signature(record).bind(*args, **kwargs).arguments
        if error := given.get("exc"):
            frames = traced_frames(error) or sys.modules["torch._guards"].TracingContext.extract_stack()
            return cls(kind_of_break(error) or type(error).__name__, frames)
        reason = given["self"]
        return cls(reason.reason.partition("\n")[0], reason.user_stack) if reason.graph_break else None

    @property
    def is_asked_for(self) -> bool:
        return any(word in self.kind for word in ("graph_break", "disable", "skip_frame"))


def kind_of_break(error: BaseException) -> str:
    """Return the name of its entry in Dynamo's registry of graph breaks. A break in a loop wraps the real one."""
    cause = error.__cause__ or error.__context__
    return (cause and kind_of_break(cause)) or getattr(error, "gb_type", None) or ""


def branching_operator(error: BaseException) -> str | None:
    """Return `cond` or `while_loop`, if the error arose in one's function."""
    files = {os.path.basename(each.filename) for each in traced_frames(error) if "_higher_order_ops" in each.filename}
    return next((name for name in ("cond", "while_loop") if f"{name}.py" in files), None)


def is_recompile_limit(error: BaseException) -> bool:
    return "Limit" in type(error).__name__


def frame_switch(module: ModuleType) -> str:
    """Name the function that a compiled function calls twice: to set Dynamo on its frames, and to take it off."""
    return "_maybe_set_eval_frame" if hasattr(module, "_maybe_set_eval_frame") else "set_eval_frame"


def around_calls(
    context: Callable[[], AbstractContextManager[None]], switch: Callable[[Any], Any]
) -> Callable[[Any], Any]:
    """Wrap the `frame_switch`, so that each outermost compiled call runs in a context."""
    running = threading.local()

    @never_compile
    def switch_frames(handler: Any) -> Any:
        caller = sys._getframe(1)
        owner, entered = getattr(running, "call", (None, None))
        if owner is None and handler is not None and caller.f_code.co_name not in ("__enter__", "__exit__"):
            running.call = caller, (entered := context())
            entered.__enter__()
        previous = switch(handler)
        if owner is caller and entered is not None:
            del running.call
            entered.__exit__(None, None, None)
        return previous

    return switch_frames


def is_graph_break(error: BaseException) -> bool:
    return any(kind.__name__ in _GRAPH_BREAKS for kind in type(error).__mro__)


def break_raises(kwargs: dict[str, Any]) -> bool:
    """Say whether `error_on_graph_break` was on where the `COMPILE_FRAME` with these arguments has stopped."""
    return bool(getattr(kwargs.get("convert_frame_box"), "error_on_graph_break", False))


def is_dynamos(error: BaseException) -> bool:
    return type(error).__module__.startswith("torch._dynamo")


def traced_frames(error: BaseException) -> list[FrameSummary]:
    """Return the frames that Dynamo was tracing when it raised, outermost first."""
    return list(getattr(error, "real_stack", None) or ())


def traced_code(translator: Any) -> CodeType:
    code: CodeType = translator.f_code
    return code


def exported_forward(args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    module = args[0] if args else kwargs.get("mod")
    return getattr(module, "forward", module)


def traced_function_and_inputs(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[object, object]:
    """Read `trace_module(mod, inputs)` or `_create_function_from_trace(name, function, inputs)`."""
    if args and isinstance(args[0], str):
        return args[1], args[2]
    return exported_forward(args, kwargs), args[1] if len(args) > 1 else kwargs.get("inputs")


def is_make_fx(tracer: object) -> bool:
    return any(kind.__name__ == "PythonKeyTracer" for kind in type(tracer).__mro__)


def is_jit_tracing() -> bool:
    return _C._get_tracing_state() is not None


def is_fake(tensor: Tensor) -> bool:
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")
