"""Watching `torch.compile`, the exporters, `torch.jit.trace` and `fx`.

Compiled code must stay as it is, so the guard learns only which lines Dynamo traced, and what Dynamo records of
its breaks, its recompiles and its failures.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tlint.vocabulary.transforms import Level, Mode

from ..._private import compilers, fast_paths, function_modes
from ..events import captures, side_effects
from ..findings.listeners import ACTIVE
from ..findings.own_faults import inspecting
from ..findings.pending import ERRORS
from ..stack.calls import THREAD, Call, tensors_in, trail_from
from ..stack.marks import Taint
from ..stack.places import BLAMABLE, ROLES, Role, callers, torch_part
from ..taint import spreading
from . import lifetime
from .mode import WATCHER

#: A call's level, its function and its arguments.
_Description = tuple[Level, object, object]


@contextlib.contextmanager
def standing_aside() -> Iterator[None]:
    """Leave a compiled call exactly as it is unguarded: Dynamo would trace the mode, and cannot always do so."""
    handling = sys.exc_info()[1]
    fast_paths.stop_hiding()
    try:
        with function_modes.switched(WATCHER, on=False):
            yield
    finally:
        if ACTIVE.listeners:
            fast_paths.hide(WATCHER)
    error = sys.exc_info()[1]
    if isinstance(error, Exception) and error is not handling and not compilers.is_dynamos(error):
        # The graph raised, or the Python between two graphs did.
        _end(_begin(lambda: (Level(Mode.COMPILE, "compile"), None, ())), error)


def compile_frame(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    compilations: list[compilers.Compilation] = []

    def describe() -> _Description:
        compilations.append(compilation := compilers.Compilation.of(original, args, kwargs))
        level = Level(
            Mode.COMPILE,
            "compile",
            fullgraph=compilation.fullgraph,
            dynamic=compilation.dynamic,
            backend=compilation.backend,
        )
        return level, compilation.code, compilation.arguments

    def run() -> Any:
        call = THREAD.calls[-1] if compilations and THREAD.calls else None
        try:
            result = original(*args, **kwargs)
        except Exception as error:
            with inspecting():
                if call and call.level.fullgraph and compilers.is_recompile_limit(error):
                    suspect = captures.recompiled(call, compilations[0], exceeds_limit=True)
                    ERRORS.blamed += [(error, suspect)] if suspect else []
            raise
        with inspecting():
            if call:
                captures.compiled(call, compilations[0])
        return result

    was_compiling, THREAD.compiling = THREAD.compiling, True
    try:
        if was_compiling or any(call.level.mode is Mode.EXPORT for call in THREAD.calls):
            return original(*args, **kwargs)
        return _watched(describe, run, lambda: compilers.break_raises(kwargs))
    finally:
        THREAD.compiling = was_compiling


def note_traced_line(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    if THREAD.calls and ACTIVE.lines:
        with inspecting():
            translator, line = args
            if (path := compilers.traced_code(translator).co_filename, line) in ACTIVE.lines:
                THREAD.calls[-1].visits.ran.add((path, line, ""))
    original(*args, **kwargs)


def note_break(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    original(*args, **kwargs)
    with inspecting():
        if record := compilers.Break.of(original, args, kwargs):
            captures.graph_broke(record)


def trace_for_onnx(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    level = Level(Mode.TRACE, "onnx.export")
    return _watched(lambda: (level, compilers.exported_forward(args, {}), args[1:2]), lambda: original(*args, **kwargs))


def trace_with_fx(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """torch uses these tracers for its own ends too."""
    frames = (frame.f_code.co_filename for frame in callers(sys._getframe(1)))
    asker = next((path for path in frames if ROLES[path] is not Role.RELAY and not _is_fx(path)), "")
    if THREAD.calls or THREAD.compiling or ROLES[asker] not in BLAMABLE:
        return original(*args, **kwargs)
    level = Level(Mode.MAKE_FX, "make_fx") if compilers.is_make_fx(args[0]) else Level(Mode.FX, "fx.symbolic_trace")
    return _watched(lambda: (level, compilers.exported_forward(args[1:], {}), ()), lambda: original(*args, **kwargs))


def _is_fx(path: str) -> bool:
    return torch_part(path).startswith(("fx/", "_compile.py", "_dynamo/eval_frame.py"))


def export(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if any(call.level.mode is Mode.EXPORT for call in THREAD.calls):
        return original(*args, **kwargs)
    level = Level(Mode.EXPORT, "export", fullgraph=kwargs.get("strict"))
    return _watched(
        lambda: (level, compilers.exported_forward(args, kwargs), args[1:3]), lambda: original(*args, **kwargs)
    )


def trace(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    level = Level(Mode.TRACE, "jit.trace")
    return _watched(
        lambda: (level, *compilers.traced_function_and_inputs(args, kwargs)), lambda: original(*args, **kwargs)
    )


def _watched(
    describe: Callable[[], _Description], run: Callable[[], Any], break_raises: Callable[[], bool] = bool
) -> Any:
    call = _begin(describe)
    if call is None:
        return run()
    level = call.level
    try:
        if level.mode in (Mode.COMPILE, Mode.FX, Mode.MAKE_FX):
            result = run()
        else:
            with function_modes.switched(WATCHER, on=True), side_effects.watching(on=level.mode is Mode.TRACE):
                result = run()
    except BaseException as error:
        is_break = level.mode is Mode.COMPILE and not level.fullgraph and compilers.is_graph_break(error)
        _end(call, None if is_break and not break_raises() else error)
        raise
    _end(call, None)
    return result


def _begin(describe: Callable[[], _Description]) -> Call | None:
    call, frame = None, sys._getframe(1)
    with inspecting():
        level, function, arguments = describe()
        call = Call(level, frame, trail_from(frame), function)
        lifetime.begin(call, arguments)
        if level.mode is Mode.TRACE:
            call.traced = Taint(differentiable=False)
            for tensor in tensors_in(arguments):
                spreading.add_taints(tensor, frozenset([call.traced]))
    return call if call in THREAD.calls else None


def _end(call: Call | None, error: BaseException | None) -> None:
    if call is not None:
        with inspecting():
            lifetime.end(call, None, error, is_visible=False)
