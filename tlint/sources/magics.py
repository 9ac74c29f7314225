"""Makes Python of a notebook cell. Each line keeps its number, and code keeps its columns."""

from __future__ import annotations

import re

from tlint.sources.limits import MAX_NESTING, STRING_OR_COMMENT

_CELL_MAGIC = re.compile(r"\s*%%(\w*)")
#: The body of any other cell magic is not Python that runs in the notebook's namespace.
_RUNS_ITS_BODY = {"time", "timeit", "capture", "prun", "debug", "memit"}
_TIMED = re.compile(
    r"%(?:time|timeit|prun)\s+(?:-[nrpsl]\s*\w+\s+|-[oqtc]\s+)*"
    r"(?!(?:for|while|if|with|def|class|try|async)\b)(?=[\w(\[])"
)
_ASSIGNED = re.compile(r"[\w.,\s()\[\]*]+=\s*(?=[!%])")
_HELP = re.compile(r"[\w.*\[\]]+\?{1,2}\s*$")
#: IPython lets these go without their `%`.
_AUTOMAGIC = re.compile(
    r"(?:pip|conda|mamba|cd|ls|ll|pwd|cat|cp|mv|rm|mkdir|env|run|load_ext|autoreload|matplotlib)"
    r"\s+(?!(?:if|in|is|and|or|not)\b)(?:[\w~'\"]|[-/.][-\w/.]|\.$)"
)


def neutralise(lines: list[str]) -> list[str]:
    """Replace IPython's own syntax by Python that does nothing."""
    lines = list(lines)
    for index, line in enumerate(lines):
        if magic := _CELL_MAGIC.match(line):
            if magic[1] not in _RUNS_ITS_BODY:
                return [""] * len(lines)
            lines[index] = ""
        elif line.strip() and not line.lstrip().startswith("#"):
            break

    result: list[str] = []
    unfinished = ""
    continues_magic = False
    for line in lines:
        if continues_magic:
            result.append("")
            continues_magic = line.endswith("\\")
            continue
        # A `%` or a `!=` may start a line inside a statement.
        python = line if unfinished else _as_python(line)
        continues_magic = line.endswith("\\") and not python.endswith("\\")
        unfinished = _left_open(unfinished + python)
        result.append(python)
    return result


def _as_python(line: str) -> str:
    code = line.lstrip()
    indentation = line[: len(line) - len(code)]
    if timed := _TIMED.match(code):
        return indentation + "pass;".ljust(timed.end()) + code[timed.end() :]
    if code.startswith(("%", "!", "?")) or _HELP.match(code) or _AUTOMAGIC.match(code):
        return indentation + "pass"
    if assigned := _ASSIGNED.match(code):
        if timed := _TIMED.match(code, assigned.end()):
            return indentation + assigned[0].ljust(timed.end()) + code[timed.end() :]
        return indentation + assigned[0] + "get_ipython()"
    return line


def _left_open(code: str) -> str:
    """Return a short text that leaves open the brackets and the string that `code` does, or "" if it is complete."""
    # A string that is still open swallows the mark at the end.
    marked = code + "\n\0"
    quote = ""
    for match in STRING_OR_COMMENT.finditer(marked):
        if match.end() == len(marked):
            quote = match[0][:3] if match[0].startswith(('"""', "'''")) else match[0][0]
    bare = STRING_OR_COMMENT.sub("", marked)
    depth = sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
    opening = "(" * min(depth, MAX_NESTING) + quote
    return opening + " " if opening or bare.endswith("\\\n\0") else ""
