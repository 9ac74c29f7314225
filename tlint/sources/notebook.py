"""Reads a Jupyter notebook as one text, and maps that text's lines back to cells."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

from tlint.sources.errors import SourceError
from tlint.sources.magics import neutralise

_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Cell:
    #: Counts cells of every kind, from 1.
    number: int
    #: In the joined text, where one line of tlint's own comes before each cell.
    first_line: int
    source: str

    @property
    def lines(self) -> list[str]:
        return _LINE_END.split(self.source)


@dataclass(frozen=True)
class Notebook:
    #: Only those that hold code.
    cells: tuple[Cell, ...]

    @classmethod
    def parse(cls, text: str) -> Notebook:
        try:
            document = json.loads(text) if text.strip() else {"cells": []}
        except (ValueError, RecursionError) as error:
            raise SourceError(f"is not a notebook: its JSON is broken: {error}") from error
        if not isinstance(document, dict) or not isinstance(document.get("cells"), list):
            raise SourceError("is not a notebook of format 4: it has no list of `cells`")
        if not _is_python(document.get("metadata")):
            return cls(())
        cells = []
        first_line = 2
        for number, cell in enumerate(document["cells"], 1):
            if not isinstance(cell, dict) or "cell_type" not in cell:
                raise SourceError(f"is not a notebook: cell {number} has no `cell_type`")
            if cell["cell_type"] == "code":
                cells.append(Cell(number, first_line, _source(cell, number)))
                first_line += len(cells[-1].lines) + 1
        return cls(tuple(cells))

    def python_text(self) -> str:
        joined: list[str] = []
        for cell in self.cells:
            lines = neutralise(cell.lines)
            code = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
            # IPython accepts a cell that is indented as a whole.
            joined += ["if True:" if code[:1].isspace() else "# %%", *lines]
        return "".join(line + "\n" for line in joined)

    def written_lines(self) -> list[str]:
        """Return the lines of `python_text` as the user wrote them, magics included."""
        return [line for cell in self.cells for line in ("", *cell.lines)]

    def cell_at(self, line: int) -> Cell | None:
        index = bisect_right(self.cells, line, key=lambda cell: cell.first_line)
        return self.cells[index - 1] if index else None


def _source(cell: dict[str, Any], number: int) -> str:
    source = cell.get("source")
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        return "".join(source)
    if isinstance(source, str):
        return source
    raise SourceError(f"is not a notebook: the `source` of cell {number} is not text")


def _is_python(metadata: object) -> bool:
    for section, key in (("language_info", "name"), ("kernelspec", "language")):
        values = metadata.get(section) if isinstance(metadata, dict) else None
        if isinstance(values, dict) and isinstance(language := values.get(key), str) and language.strip():
            return "python" in language.lower()
    return True
