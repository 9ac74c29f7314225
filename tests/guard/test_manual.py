"""The examples in docs/guard.md run, and raise where they say so."""

import ast
import re
from pathlib import Path

import pytest

import runtime_guard

MANUAL = (Path(__file__).parents[2] / "docs" / "guard.md").read_text(encoding="utf-8")


def test_the_examples_run(tmp_path):
    source = "\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))
    path = tmp_path / "examples.py"
    path.write_text(source, encoding="utf-8")
    names, raised = {}, 0
    for statement in ast.parse(source).body:
        code = compile(ast.Module([statement], []), path, "exec")
        if claim := re.search(r"# raises (\w+)", source.splitlines()[statement.lineno - 1]):
            raised += 1
            with pytest.raises(getattr(runtime_guard, claim[1])):
                exec(code, names)
        else:
            exec(code, names)
    names.clear()  # The cache in there keeps the write hook installed.
    assert raised == MANUAL.count("# raises") > 0


@pytest.mark.parametrize("name", runtime_guard.__all__)
def test_every_public_name_is_described(name):
    assert re.search(rf"`{name}\b", MANUAL)
