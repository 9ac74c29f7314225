"""Puts fixed content where it belongs: in its file, or in a patch."""

from __future__ import annotations

import contextlib
import difflib
import os
import re
import stat
import tempfile
from collections.abc import Iterator

from tlint.fixing.rewrite import FixError
from tlint.report.places import short_path
from tlint.sources.notebook import Notebook
from tlint.sources.text import decode, is_notebook


def replace_file(path: str, old: bytes, new: bytes) -> None:
    """Replace it in one step, so that nobody ever reads half a file."""
    path = os.path.realpath(path)  # A link stays a link.
    try:
        status = os.stat(path)
        if not status.st_mode & stat.S_IWUSR or not os.access(path, os.W_OK):
            raise FixError("it is read-only")
        handle, temporary = tempfile.mkstemp(prefix=".tlint-", dir=os.path.dirname(path))
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(new)
                file.flush()
                os.fsync(handle)
            with contextlib.suppress(AttributeError, OSError):  # Only root may, and only on POSIX.
                os.chown(temporary, status.st_uid, status.st_gid)
            os.chmod(temporary, stat.S_IMODE(status.st_mode))
            with open(path, "rb") as current:
                if current.read() != old:
                    raise FixError("it changed while tlint ran")
            os.replace(temporary, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(temporary)
    except OSError as error:
        raise FixError(f"it cannot be written: {error.strerror}") from error


def patch(path: str, old: bytes, new: bytes) -> bytes:
    """Return a unified diff, which `patch -p0` applies. A notebook's is cell by cell, and is only for reading."""
    name = os.fsencode(short_path(path))
    if not is_notebook(path):
        return b"".join(_diff(name, old, new))
    before, after = (Notebook.parse(decode(path, content)[0]).cells for content in (old, new))
    return b"".join(
        line
        for cell, fixed in zip(before, after, strict=True)
        for line in _diff(b"%s:cell %d" % (name, cell.number), _ended(cell.source), _ended(fixed.source))
    )


def _ended(source: str) -> bytes:
    return source.encode("utf-8", "backslashreplace") + b"\n"


def _diff(name: bytes, old: bytes, new: bytes) -> Iterator[bytes]:
    name = re.sub(rb"[\x00-\x1f\x7f]", b"?", name)
    label = name + b"\t" if b" " in name else name  # The tab tells `patch` where the name ends.
    before, after = (re.findall(rb"[^\n]*\n|[^\n]+", content) for content in (old, new))
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, label, label):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
