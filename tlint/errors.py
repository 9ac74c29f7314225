"""The error for a job that tlint cannot do as it was asked."""

from __future__ import annotations

from collections.abc import Iterable


class TlintError(Exception):
    """A wrong call, a bad config or a broken plugin. The message is complete, and needs no traceback."""


def unknown(kind: str, given: str, known: Iterable[str]) -> TlintError:
    """Return the error for a misspelt name, which suggests the nearest known one."""
    import difflib

    by_spelling = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(given.lower(), by_spelling, n=1, cutoff=0.5)
    if nearest:
        return TlintError(f"unknown {kind} `{given}`; did you mean `{by_spelling[nearest[0]]}`?")
    return TlintError(f"unknown {kind} `{given}`; choose from {', '.join(by_spelling.values())}")
