"""Finding the user's line on the call stack."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from types import FrameType
from typing import NamedTuple

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_MACHINERY = ("torch", "numpy", "runtime_guard", "tlint")


class Line(NamedTuple):
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


@functools.cache
def _machinery_folders() -> tuple[str, ...]:
    specs = filter(None, map(importlib.util.find_spec, _MACHINERY))
    return tuple(os.path.dirname(spec.origin) + os.sep for spec in specs if spec.origin)


@functools.lru_cache(maxsize=4096)
def is_user_file(path: str) -> bool:
    """Tell whether code in this file may be blamed. Installed libraries may, apart from torch and NumPy."""
    if path.startswith(("<frozen ", "<eval_with_key>", *_machinery_folders())):
        return False
    if path.startswith(_STANDARD_LIBRARY):
        return path.removeprefix(_STANDARD_LIBRARY).startswith(("site-packages", "dist-packages"))
    return True


def user_frame() -> FrameType | None:
    """Return the innermost frame of the user's code on this thread."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def user_line() -> Line:
    """Return the innermost line of the user's code. One of torch's own threads may have none."""
    frame = user_frame()
    return Line("<unknown>", 0) if frame is None else Line(frame.f_code.co_filename, frame.f_lineno)
