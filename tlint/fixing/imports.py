"""Adds the imports that fixes need."""

from __future__ import annotations

import tokenize
from collections.abc import Collection, Iterator

from tlint.sources.tokens import is_code, tokens
from tlint.vocabulary.findings import Edit, Span

_Statement = list[tokenize.TokenInfo]


def import_edits(path: str, text: str, modules: Collection[str]) -> list[Edit]:
    """Import the modules that the top level does not, after the docstring and the imports that open the file."""
    statements = list(_top_level(text)) if modules else []
    imported = {name for statement in statements for name in _imported(statement)}
    lines = [f"import {module}" for module in sorted(set(modules) - imported)]
    if not lines or not statements:
        return []
    last_of_opening = None
    for index, statement in enumerate(statements):
        is_docstring = index == 0 and all(token.type == tokenize.STRING for token in statement)
        if not is_docstring and statement[0].string not in ("import", "from"):
            break
        last_of_opening = statement[-1]
    if last_of_opening is None:
        line, column, new = statements[0][0].start[0], 1, "\n".join(lines) + "\n"
    else:
        line = last_of_opening.end[0]
        column, new = len(text.split("\n")[line - 1]) + 1, "\n" + "\n".join(lines)
    return [Edit(Span(path, line, column, line, column), new)]


def _top_level(text: str) -> Iterator[_Statement]:
    statement: _Statement = []
    for token in tokens(text):
        if is_code(token):
            statement.append(token)
        elif token.type == tokenize.NEWLINE and statement:
            if statement[0].start[1] == 0:
                yield statement
            statement = []


def _imported(statement: _Statement) -> Iterator[str]:
    """`import a.b` makes both `a` and `a.b` usable, and `import a.b as c` neither."""
    if statement[0].string == "import":
        for item in " ".join(token.string for token in statement[1:]).partition(";")[0].split(","):
            if " as " not in item:
                parts = item.replace(" ", "").split(".")
                yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))
