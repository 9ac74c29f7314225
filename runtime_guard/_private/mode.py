"""The write hook as a dispatch mode, for a torch on which the kernels do not work."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .operators import qualified_name, writers
from .patches import Replacements

if TYPE_CHECKING:
    from .._listeners import Listeners

_C: Any = torch._C
_NUMBER_DTYPES = {float: torch.float64, int: torch.int64, bool: torch.bool, complex: torch.complex128}


class Mode(TorchDispatchMode):
    """It covers the threads that install it, and those that start while it is installed."""

    name = "a dispatch mode"

    def __init__(self, listeners: Listeners) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._listeners = listeners
        self._writers = writers()
        self._replacements = Replacements()
        # Torch crashes if it still holds a mode when Python has gone.
        atexit.register(self.uninstall)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if args and type(args[0]) in _NUMBER_DTYPES and func._schema.arguments[0].alias_info is not None:
            # Forward mode and the JIT tracer take views of a wrapped number, which reaches a mode bare.
            args = (torch.tensor(args[0], dtype=_NUMBER_DTYPES[type(args[0])], device="cpu"), *args[1:])
        writer = self._writers.get(qualified_name(func._schema))
        targets = writer.targets(args, kwargs) if writer else []
        if writer is None or not self._listeners.watch_any(targets):
            return func(*args, **kwargs)
        with self._listeners.writing(writer.label, targets, rebinds=writer.rebinds):
            return func(*args, **kwargs)

    def install(self) -> None:
        self._set_on_this_thread(True)
        if not self._replacements:
            self._replacements.replace(threading.Thread, "_bootstrap_inner", self._covering)

    def uninstall(self) -> None:
        self._replacements.undo()
        self._set_on_this_thread(False)

    def _covering(self, run: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
        def run_covered(thread: threading.Thread) -> None:
            self._set_on_this_thread(True)
            try:
                run(thread)
            finally:
                self._set_on_this_thread(False)

        return run_covered

    def _set_on_this_thread(self, present: bool) -> None:
        """Keep this mode at the bottom of the stack, so that the `with` block of another mode pops its own."""
        stack = [torch.utils._python_dispatch._pop_mode() for _ in range(_C._len_torch_dispatch_stack())]
        others = [mode for mode in reversed(stack) if mode is not self]
        for mode in [self, *others] if present else others:
            _C._push_on_torch_dispatch_stack(mode)
