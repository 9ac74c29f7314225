"""Runs the user's command with the recorder in each of its Python processes."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tlint.confirm import startup
from tlint.confirm.records import Brief, Record, read_records
from tlint.errors import TlintError
from tlint.sources.environment import find_environment

#: A terminal's Ctrl-C reaches the command too. It is passed on only if the command is still there this much later.
_GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class Result:
    records: list[Record]
    #: How the command failed, if it did.
    failure: str | None


def locate(command: Sequence[str]) -> str:
    executable = shutil.which(command[0])
    if executable is None:
        problem = "is not executable" if os.path.exists(command[0]) else "does not exist"
        raise TlintError(f"the command `{command[0]}` {problem}")
    return executable


def interpreter_of(executable: str) -> str | None:
    """Return the Python that a command such as `python`, `pytest` or `torchrun` runs on, if it has torch."""
    is_python = os.path.basename(executable).startswith("python")
    python = executable if is_python else shutil.which("python", path=os.path.dirname(executable))
    with contextlib.suppress(TlintError):
        return python if python and find_environment(os.getcwd(), python).torch else None
    return None


def run(command: Sequence[str], brief: Brief, *, keep_stdout: bool) -> Result:
    """`keep_stdout` keeps our standard output free of the command's."""
    with tempfile.TemporaryDirectory(prefix="tlint-confirm-", ignore_cleanup_errors=True) as folder:
        brief.write(folder)
        shutil.copyfile(startup.__file__, os.path.join(folder, "sitecustomize.py"))
        path = os.pathsep.join(filter(None, (folder, os.environ.get("PYTHONPATH"))))
        sys.stdout.flush()
        try:
            process = subprocess.Popen(
                command, env=os.environ | {"PYTHONPATH": path}, stdout=2 if keep_stdout else None
            )
        except OSError as error:
            raise TlintError(f"the command `{command[0]}` cannot be started: {error.strerror}") from error
        with _passing_signals_to(process):
            status = process.wait()
        return Result(list(read_records(folder)), _failure(status))


@contextlib.contextmanager
def _passing_signals_to(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Let an interrupt end the command, so that what it has shown so far is still reported."""

    def pass_on(number: int, _: object) -> None:
        timer = threading.Timer(_GRACE_SECONDS if number == signal.SIGINT else 0, process.send_signal, [number])
        timer.daemon = True
        timer.start()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _failure(status: int) -> str | None:
    if status >= 0:
        return f"the command exited with {status}" if status else None
    names = {int(each): each.name for each in signal.Signals}
    return f"the command was killed by {names.get(-status, f'signal {-status}')}"
