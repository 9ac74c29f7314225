"""Python's tokens, for the jobs that need comments or statements but no syntax tree."""

from __future__ import annotations

import io
import tokenize
from collections.abc import Iterator

_LAYOUT = {tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER}


def tokens(text: str) -> Iterator[tokenize.TokenInfo]:
    """Go on at the next line after something that this Python's tokenizer rejects."""
    lines = io.StringIO(text).readlines()
    done = 0
    while done < len(lines):
        skipped = done
        try:
            for token in tokenize.generate_tokens(iter(lines[skipped:]).__next__):
                (line, column), (end_line, end_column) = token.start, token.end
                done = skipped + end_line
                yield token._replace(start=(skipped + line, column), end=(done, end_column)) if skipped else token
            return
        except (tokenize.TokenError, SyntaxError):
            done = max(done, skipped + 1)


def is_code(token: tokenize.TokenInfo) -> bool:
    return token.type not in _LAYOUT
