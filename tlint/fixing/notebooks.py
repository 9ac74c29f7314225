"""Replaces the source of cells in a notebook's JSON, whose layout differs from one editor to the next."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def replace_sources(text: str, sources: Mapping[int, str]) -> str:
    """Take the new sources by cell number."""
    cells, _ = _member(text, text.index("{"), "cells")
    for number, (cell, _) in reversed(list(enumerate(_values(text, cells), 1))):
        if number in sources:
            start, end = _member(text, cell, "source")
            text = text[:start] + _in_layout_of(text[start:end], sources[number]) + text[end:]
    return text


def _values(text: str, opening: int) -> Iterator[tuple[int, int]]:
    """Yield where each item of an array starts and ends; for an object, its keys and values by turns."""
    end = opening + 1
    while (gap := _GAP.match(text, end)) and text[gap.end()] not in "]}":
        end = _DECODER.raw_decode(text, gap.end())[1]
        yield gap.end(), end


def _member(text: str, opening: int, key: str) -> tuple[int, int]:
    spans = list(_values(text, opening))
    keys = [json.loads(text[start:end]) for start, end in spans[::2]]
    return dict(zip(keys, spans[1::2], strict=True))[key]


def _in_layout_of(old: str, source: str) -> str:
    if not old.startswith("["):
        return json.dumps(source, ensure_ascii=old.isascii())
    spans = list(_values(old, 0))
    spelling = {json.loads(old[start:end]): old[start:end] for start, end in spans}
    opening, closing = old[: spans[0][0]], old[spans[-1][1] :]
    between = old[spans[0][1] : spans[1][0]] if len(spans) > 1 else "," + opening[1:]
    lines = re.findall(r"[^\n]*\n|[^\n]+", source)
    items = [spelling.get(line) or json.dumps(line, ensure_ascii=old.isascii()) for line in lines]
    return opening + between.join(items) + closing
