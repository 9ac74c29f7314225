"""Write docs/rules.md from the rules' manuals: `python scripts/write_rule_reference.py`."""

from __future__ import annotations

import re
from pathlib import Path

from tlint.judging.selection import known_rules
from tlint.vocabulary.rule import Rule

PAGE = Path(__file__).parents[1] / "docs" / "rules.md"
INTRODUCTION = """\
# Rules

This page is written by `scripts/write_rule_reference.py` from the text that `tlint rule CODE` prints.

A verdict depends on the transforms around a line, on the facts about its values, and on the torch version. The
verdicts follow measurements of torch 2.0, 2.4, 2.8, 2.13 and 2.16 on CPU (`tests/matrix`). Any other version is
taken to behave as the nearest older one, and one before 2.0 as 2.0.

In the examples, `# hazard` marks the line that tlint reports, and `# raises` the statement that fails on torch 2.13.
The tests check both marks.

| code | name | summary |
|---|---|---|
"""


def reference() -> str:
    rules = known_rules()
    return INTRODUCTION + "".join(map(_row, rules)) + "".join(map(_section, rules))


def _row(rule: Rule) -> str:
    summary = rule.manual.partition("\n")[0]
    return f"| [{rule.code}](#{rule.code.lower()}-{rule.name}) | `{rule.name}` | {summary} |\n"


def _section(rule: Rule) -> str:
    one_level_down = re.sub(r"^## ", "### ", rule.manual, flags=re.MULTILINE)
    return f"\n## {rule.code} {rule.name}\n\n{one_level_down}\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
