"""The write hook. It is in place from the first subscription until the last one is removed."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Container

import torch
from torch import Tensor

from ._errors import GuardError
from ._listeners import Listener, Listeners, PendingWrite
from ._private import TORCH_VERSION
from ._private.kernels import Kernels
from ._private.mode import Mode
from ._private.patches import Patches
from ._self_test import self_test
from ._threads import in_fresh_thread

__all__ = ["LOCK", "PendingWrite", "Subscription", "subscribe"]

#: Held while subscriptions or watches change. It is reentrant because freeing a tensor can change them at any point.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


class _EveryKey:
    # A builtin that takes any key and is true of it, so that no Python frame starts for Dynamo to compile.
    __contains__ = staticmethod((-1).__lt__)


class Hook:
    """Installs the best mechanism that passes the self-test on this torch."""

    def __init__(self, candidates: tuple[Callable[[Listeners], Kernels | Mode], ...]) -> None:
        self.listeners = Listeners()
        self.mechanism: Kernels | Mode | None = None
        self._candidates = candidates
        self._patches = Patches(self.listeners)

    def add(self, listener: Listener) -> None:
        with LOCK:
            if self.mechanism is None:
                self.mechanism = self._choose()
            self.listeners.set([*self.listeners.all, listener])
            self._patches.install()
            self.mechanism.install()

    def remove(self, listener: Listener) -> None:
        with LOCK:
            self.listeners.set([other for other in self.listeners.all if other is not listener])
            if self.mechanism is not None and not self.listeners.all:
                self._patches.uninstall()
                self.mechanism.uninstall()

    def _choose(self) -> Kernels | Mode:
        failures: list[str] = []
        for candidate in self._candidates:
            try:
                mechanism = self._tested(candidate(self.listeners))
            except Exception as error:
                failures.append(f"{type(error).__name__}: {error}")
                continue
            if failures:
                warnings.warn(
                    f"runtime_guard falls back to {mechanism.name} on torch {torch.__version__} ({failures[0]}). "
                    "It misses threads that already run, and turns torch.compile off.",
                    RuntimeWarning,
                    stacklevel=2,
                )
            return mechanism
        raise GuardError(
            f"runtime_guard cannot intercept writes on torch {torch.__version__}: its self-test failed "
            f"({'; '.join(failures)}). Use a torch that docs/guard.md lists, or a newer tlint."
        )

    def _tested(self, mechanism: Kernels | Mode) -> Kernels | Mode:
        try:
            self._patches.install()
            mechanism.install()
            in_fresh_thread(lambda: self_test(self.listeners))
        except BaseException:
            self._patches.uninstall()
            mechanism.uninstall()
            raise
        return mechanism


HOOK = Hook((Kernels, Mode) if TORCH_VERSION >= (2, 4) else (Mode,))


class Subscription:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def remove(self) -> None:
        HOOK.remove(self._listener)

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def subscribe(
    on_write: Callable[[PendingWrite], None],
    keys: Container[int] | None = None,
    on_export: Callable[[str, Tensor], bool] | None = None,
) -> Subscription:
    """Call `on_write` before each write, on any thread, to a storage whose key is then in `keys` (default: any)."""
    listener = Listener(on_write, _EveryKey() if keys is None else keys, on_export)
    HOOK.add(listener)
    return Subscription(listener)
