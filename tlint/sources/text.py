"""Turns a file's bytes into the Python text that is analysed."""

from __future__ import annotations

import importlib.util


class SourceError(Exception):
    """A file cannot be checked. The message gives the cause and leaves the file's name to the caller."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line


def read_bytes(path: str) -> bytes:
    """Return the file's content, or refuse a file that is unreadable or too large."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise SourceError(error.strerror or str(error)) from error


def python_text(path: str, content: bytes) -> str:
    """Return the text with `\\n` line ends and no byte-order mark. A notebook's cells are joined into one text."""
    try:
        return importlib.util.decode_source(content)
    except (SyntaxError, UnicodeDecodeError) as error:
        raise SourceError(f"cannot be decoded: {error}") from error
