"""What the write hook needs from Python's threads."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

#: Modules whose frames, when innermost, show a thread that waits. execnet carries pytest-xdist's messages.
_WAITING_MODULES = (
    *("threading", "selectors", "socket", "queue", "concurrent.futures", "multiprocessing"),
    *("execnet", "torch._inductor.compile_worker"),
)


def in_fresh_thread(function: Callable[[], T]) -> T:
    """Call `function` clear of the caller's transforms, modes and grad state, all of which torch keeps per thread."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="runtime_guard")
    thread.start()
    thread.join()
    return outcome.result()


def other_threads_wait() -> bool:
    """Tell whether no other thread can be in the middle of a torch operator."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return all(
        # A thread's `run` may call an operator with no frame in between.
        frame.f_code.co_name != "run" and frame.f_globals.get("__name__", "").startswith(_WAITING_MODULES)
        for frame in frames.values()
    )
