"""Refuses text that would overflow a parser's stack or take minutes, before any parser sees it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tlint.sources.errors import SourceError

MAX_SOURCE_BYTES = 4 * 2**20
#: Larger, because a notebook also holds its outputs.
MAX_NOTEBOOK_BYTES = 128 * 2**20
#: Of brackets, and of indented blocks.
MAX_NESTING = 64
#: Operations that are applied one on top of another, or `elif`s of one `if`.
MAX_CHAIN = 1000

#: A string or a comment. An unclosed string runs to the end of its line or text, which keeps the scan linear.
STRING_OR_COMMENT = re.compile(
    r"""\#[^\n]*
    | \"\"\" [^"\\]* (?: (?:\\.|"(?!"")) [^"\\]* )* (?:\"\"\")?
    | ''' [^'\\]* (?: (?:\\.|'(?!'')) [^'\\]* )* (?:''')?
    | " [^"\\\n]* (?: \\. [^"\\\n]* )* "?
    | ' [^'\\\n]* (?: \\. [^'\\\n]* )* '?""",
    re.VERBOSE | re.DOTALL,
)
_ROUND_BRACKETS = str.maketrans("[]{}", "()()")
_LINK = re.compile(r"""[(),;"]|\*\*|//|<<|>>|[-+*/%@&|^~]|\.(?!\d)|\b(?:and|or|not|if|for|lambda|await)\b""")
_FIELD = re.compile(r"\{[^{}]*")


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise SourceError(f"is larger than the limit of {limit // 2**20} MiB")


def check_nesting(text: str) -> None:
    """Refuse a text that is nested or chained beyond the limits."""
    #: For each open block, its indentation and how many `elif`s its current `if` has had.
    blocks = [[0, 0]]
    for line, statement in _statements(text):
        code = statement.lstrip()
        indentation = len(statement) - len(code)
        while indentation < blocks[-1][0]:
            blocks.pop()
        if indentation > blocks[-1][0]:
            blocks.append([indentation, 0])
            if len(blocks) > MAX_NESTING + 1:
                raise SourceError(f"has blocks nested deeper than the limit of {MAX_NESTING}", line)
        if code.startswith("elif"):
            blocks[-1][1] += 1
            if sum(branches for _, branches in blocks) > MAX_CHAIN:
                raise SourceError(f"has more `elif`s in a row than the limit of {MAX_CHAIN}", line)
        elif not code.startswith("else"):
            blocks[-1][1] = 0
        if len(code) > MAX_CHAIN or code.count("(") > MAX_NESTING:
            _check_expression(code, line)


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Yield each logical line with its number, without comments and the text of strings, and with round brackets."""
    pending: list[str] = []
    depth = 0
    lines = STRING_OR_COMMENT.sub(_skeleton, text).translate(_ROUND_BRACKETS).split("\n")
    for number, line in enumerate(lines, 1):
        depth += line.count("(") - line.count(")")
        if (depth > 0 or line.endswith("\\")) and number < len(lines):
            pending.append(line)
            continue
        if pending:
            yield number - len(pending), "".join([*pending, line])
            pending = []
        elif line and not line.isspace():
            yield number, line
        depth = 0


def _skeleton(match: re.Match[str]) -> str:
    token, start = match[0], match.start()
    if token[0] == "#":
        return ""
    skeleton = '"' + "\\\n" * token.count("\n")
    if len(token) > MAX_NESTING and match.string[max(start - 2, 0) : start].lower().rstrip("r").endswith(("f", "t")):
        # The fields of an f-string are expressions too.
        for field in _FIELD.findall(token.replace("{{", "")):
            if len(field) > MAX_NESTING:
                try:
                    _check_expression(field.translate(_ROUND_BRACKETS), 1)
                except SourceError as error:
                    error.line = match.string.count("\n", 0, start) + 1
                    raise
    return skeleton


def _check_expression(code: str, line: int) -> None:
    """Bound the height of the syntax tree from above: an item's own operations, plus its tallest bracket."""
    outer: list[tuple[int, int, int]] = []
    links = inner = tallest_item = 0
    for match in _LINK.finditer(code):
        token = match[0]
        if token == "(":
            outer.append((links + 1, inner, tallest_item))
            links = inner = tallest_item = 0
            if len(outer) > MAX_NESTING:
                raise SourceError(f"has brackets nested deeper than the limit of {MAX_NESTING}", line)
        elif token == ")" and outer:
            height = max(tallest_item, links + inner)
            links, inner, tallest_item = outer.pop()
            inner = max(inner, height)
        elif token in ",;":
            tallest_item = max(tallest_item, links + inner)
            links = inner = 0
        else:
            links += 1
        if links + inner > MAX_CHAIN:
            raise SourceError(f"has an expression that chains more operations than the limit of {MAX_CHAIN}", line)
