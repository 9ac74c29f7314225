"""The side of `tlint confirm` that lives in each process of the command."""

from __future__ import annotations

import contextlib
import functools
from types import ModuleType

from tlint.confirm.records import Notice, Record, encode, log_path

from .._imports import when_imported


def write(folder: str, record: Record) -> None:
    """Append a record, unbuffered. The file is opened anew, since the process may have forked or closed its files."""
    with contextlib.suppress(FileNotFoundError), open(log_path(folder), "ab") as log:  # It may outlive `confirm`.
        log.write(encode(record))


@functools.cache
def start(folder: str) -> None:
    """Watch this process from the moment that it imports torch."""

    def watch(torch: ModuleType) -> None:
        try:
            from .recorder import record_until_exit

            record_until_exit(folder)
        except Exception as error:
            write(folder, Notice("unwatched", f"the guard cannot start on torch {torch.__version__}: {error}"))
        else:
            write(folder, Notice("watching"))

    when_imported("torch", watch)
