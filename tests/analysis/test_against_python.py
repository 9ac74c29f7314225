"""Whatever the interpreter claims to know of a program must be what Python computes. See `differential.py`."""

import ast
from pathlib import Path

import pytest

from tests.analysis.differential import disagreements

PROGRAMS = Path(__file__).with_name("programs")
CASES = [
    (path.stem, node.name)
    for path in sorted(PROGRAMS.glob("*.py"))
    for node in ast.parse(path.read_text("utf-8")).body
    if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
]


@pytest.mark.parametrize(("module", "name"), CASES)
def test_the_interpreter_agrees_with_python(module, name):
    assert disagreements(PROGRAMS, module, name) == []


@pytest.mark.parametrize(
    "lines",
    [
        "known(unknown(1))",
        "items = []; exec('items.append(1)'); allows(len(items))",
        "items = []; exec('items.append(1)'); items and allows(1)",
    ],
)
def test_a_disagreement_is_noticed(lines, write, tmp_path):
    write({"wrong.py": f"from probe import allows, known, unknown\ndef case():\n    {lines}\n"})
    assert len(disagreements(tmp_path, "wrong", "case")) == 1
