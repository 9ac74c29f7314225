"""Finds and reads `tlint.toml` and the `[tool.tlint]` table of `pyproject.toml`."""

from __future__ import annotations

import codecs
import os
import re
import sys
from typing import Any

from tlint.config.settings import Settings, settings_from
from tlint.errors import TlintError
from tlint.sources.walk import upwards

#: `[tool.tlint`, `tool.tlint.key =`, or `tlint` as a key of `[tool]`; not tlint as a dependency.
_MENTION = re.compile(r"""^[ \t\[]*(?:["']?tool["']?[ \t]*\.[ \t]*)?["']?tlint["']?[ \t]*[.\]=]""", re.MULTILINE)
#: A table that is named after the distribution.
_MISNAMED = re.compile(r"^[ \t]*\[tool\.torch[-_]tlint[.\]]", re.MULTILINE)


def nearest_settings(folder: str) -> Settings:
    return next(filter(None, map(settings_in, upwards(folder))), Settings())


def settings_in(folder: str) -> Settings | None:
    paths = (os.path.join(folder, name) for name in ("tlint.toml", "pyproject.toml"))
    return next(filter(None, map(read_settings, filter(os.path.isfile, paths))), None)


def read_settings(path: str) -> Settings | None:
    """Return `None` for a `pyproject.toml` that has no table for tlint."""
    try:
        table = _table(path)
        return None if table is None else settings_from(table, path)
    except OSError as error:
        raise TlintError(f"{path}: cannot be read: {error.strerror}") from error
    except TlintError as error:
        raise TlintError(f"{path}: {error}") from error


def _table(path: str) -> dict[str, Any] | None:
    with open(path, "rb") as file:
        content = file.read()
    # Windows PowerShell saves UTF-16. A stray byte in a comment harms nothing, and in a value it is shown.
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = re.sub(r"\r\n?", "\n", content.decode("utf-16" if is_wide else "utf-8-sig", "replace"))
    is_shared = os.path.basename(path) == "pyproject.toml"
    if is_shared and _MISNAMED.search(text):
        raise TlintError("the table must be named [tool.tlint]")
    if is_shared and not _MENTION.search(text):  # Another tool's broken table is not ours to refuse.
        return None
    document = _parse(text)
    if not is_shared and "tool" not in document:
        return document
    tools = document.get("tool")
    table = tools.get("tlint") if isinstance(tools, dict) else None
    if table is None and "tlint" in document:
        raise TlintError("the table must be named [tool.tlint]")
    if not is_shared and (table is None or len(document) > 1):
        raise TlintError("put the keys at the top level, with no [tool] table")
    if table is not None and not isinstance(table, dict):
        raise TlintError("`tool.tlint` must be a table")
    return table


def _parse(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TlintError(f"is not valid TOML: {error}") from error
