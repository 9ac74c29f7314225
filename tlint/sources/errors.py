"""The error for a file that cannot be checked."""

from __future__ import annotations


class SourceError(Exception):
    """A file cannot be checked. The message gives the cause and leaves the file's name to the caller."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line
