"""Findings and notebooks for the tests of the stages around the analyzer."""

import json
from dataclasses import replace

from tlint.vocabulary.findings import Effect, Finding, Span


def finding(path, line=1, column=1, end_column=2, *, end_line=None, **changes):
    span = Span(path, line, column, end_line or line, end_column)
    plain = Finding("TL101", "data-read", Effect.WRONG, span, "`.data` loses a gradient", "drop it", ("grad",), ())
    return replace(plain, **changes)


def notebook(*sources, indent=1, **metadata):
    """A source that starts with `#md` is a Markdown cell."""
    cells = [
        {
            "cell_type": "markdown" if source.startswith("#md") else "code",
            "metadata": {},
            "outputs": [],
            "source": source.splitlines(keepends=True),
        }
        for source in sources
    ]
    document = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(document, indent=indent, ensure_ascii=False).encode() + b"\n"
