"""The interpreter recurses as the user's code does, so it needs far more stack than Python gives by default."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_STACK_BYTES = 512 * 2**20  # Address space only: a page is used when it is touched.
_FRAMES = 60_000


def with_deep_stack(work: Callable[[], T]) -> T:
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    frames, size, thresholds = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES), gc.get_threshold()
    sys.setrecursionlimit(_FRAMES)
    gc.set_threshold(200_000, 50, 50)  # Syntax trees live long, and scanning them again and again is most of the time.
    try:
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join()
    finally:
        threading.stack_size(size)
        gc.set_threshold(*thresholds)
        if not thread.is_alive():
            sys.setrecursionlimit(frames)
    if errors:
        raise errors[0]
    return results[0]
