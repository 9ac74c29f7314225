"""Refuses text that would overflow a parser's stack or take minutes, before any parser sees it."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass

from tlint.sources.errors import SourceError

MAX_SOURCE_BYTES = 4 * 2**20
#: Larger, because a notebook also holds its outputs.
MAX_NOTEBOOK_BYTES = 128 * 2**20
#: Of brackets, and of indented blocks.
MAX_NESTING = 100
#: Operations that are applied one on top of another, or `elif`s of one `if`.
MAX_CHAIN = 2500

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
_LINK = re.compile(r"""[(),:;"]|\*\*|//|<<|>>|[-+*/%@&|^~]|\.(?!\d)|\b(?:and|or|not|if|for|lambda|await)\b""")
_TIGHT = frozenset({"(", '"', ".", "*", "/", "//", "%", "@", "**"})
_START = 2**17
_FIELD = re.compile(r"\{[^{}]*")


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise SourceError(f"is larger than the limit of {limit // 2**20} MiB")


def check_nesting(text: str) -> None:
    """Refuse a text that is nested or chained beyond the limits."""
    # What is refused in the start of a text is refused in the whole, so a huge one need not be read to its end.
    if len(text) > 2 * _START:
        _check_text(text[:_START].rstrip(string.ascii_letters + "."))  # Half of `iffy` or `1.5` is an operator.
    _check_text(text)


def _check_text(text: str) -> None:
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


@dataclass
class _Bracket:
    """Bounds the height of a syntax tree from above. Commas part items, and loose operators part an item's terms."""

    tallest_item: int = 0
    tallest_term: int = 0
    loose: int = 0
    tight: int = 0
    #: The height of the tallest bracket in the present term.
    inner: int = 0
    #: Between `lambda` and its colon, a comma ends no item.
    in_parameters: bool = False

    @property
    def height(self) -> int:
        return max(self.tallest_item, self.loose + max(self.tallest_term, self.tight + self.inner))

    def read(self, token: str) -> None:
        if token in _TIGHT:
            self.tight += 1
        elif token == ":":
            self.in_parameters = False
        elif token not in ",;":
            self.tallest_term = max(self.tallest_term, self.tight + self.inner)
            self.loose, self.tight, self.inner = self.loose + 1, 0, 0
            self.in_parameters |= token == "lambda"
        elif not self.in_parameters:
            self.tallest_item = self.height
            self.tallest_term = self.loose = self.tight = self.inner = 0


def _check_expression(code: str, line: int) -> None:
    stack = [_Bracket()]
    for match in _LINK.finditer(code):
        token = match[0]
        if token == ")" and len(stack) > 1:
            closed = stack.pop()
            stack[-1].inner = max(stack[-1].inner, closed.height)
        else:
            stack[-1].read(token)
        if stack[-1].height > MAX_CHAIN:
            raise SourceError(f"has an expression that chains more operations than the limit of {MAX_CHAIN}", line)
        if token == "(":
            stack.append(_Bracket())
            if len(stack) > MAX_NESTING + 1:
                raise SourceError(f"has brackets nested deeper than the limit of {MAX_NESTING}", line)
