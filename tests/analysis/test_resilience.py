"""What the analyzer cannot read, or gets wrong, costs as little as it can."""

import random

import pytest

from tests.analysis import fuzz
from tests.analysis.projects import analyze_folder, reported
from tlint.interpreter import statements
from tlint.syntax import ir


@pytest.fixture
def del_is_broken(monkeypatch):
    def fail(vm, statement):
        raise ZeroDivisionError("a fault of ours")

    monkeypatch.setitem(statements._RUNNERS, ir.Delete, fail)


@pytest.mark.parametrize(("call", "line"), [("tidy()", 3), ("del tidy", 7)], ids=["function", "statement"])
def test_an_internal_error_costs_only_its_place(call, line, del_is_broken, write, tmp_path):
    source = f"""
        import torch

        def tidy():
            x = 1
            del x

        {call}
        torch.vmap(lambda x: x.item())(torch.ones(2))
    """
    write({"main.py": source})
    outcome = analyze_folder(tmp_path)
    assert [(step.line, step.note) for step in outcome.internal_errors] == [
        (line, "ZeroDivisionError: a fault of ours")
    ]
    assert [finding.span.line for finding in outcome.findings] == [8]


def test_syntax_newer_than_the_running_python_is_followed(write, tmp_path):
    """Python 3.14 is the first whose `ast` reads this."""
    source = """
        import dataclasses, torch
        from typing import ClassVar
        type Pair[T] = tuple[T, T]
        TABLE = {}
        TABLE["reads"] = True

        @dataclasses.dataclass
        class Box[T = int]:
            count: ClassVar[int] = 0
            reads: bool

            def scale[U](self, x: U) -> U:
                try:
                    label = f"{"a" if self.reads else "b"}"
                except KeyError, IndexError:
                    label = t"{x}"
                return x * x.item() if label == "a" else x

        def unused(x):
            return x.item()

        torch.vmap(Box(False).scale)(torch.ones(2))
        torch.vmap(Box(TABLE["reads"]).scale)(torch.ones(2))
    """
    write({"main.py": source})
    outcome = analyze_folder(tmp_path)
    assert reported(outcome) == [("main.py", 17, "escape")]
    assert outcome.findings[0].trace[0].line == 23


@pytest.mark.parametrize("text", ["x = 1\ndef broken(:\n", "x = 1\n\0"])
def test_a_helper_that_cannot_be_parsed_is_named_and_the_rest_is_checked(text, write, tmp_path):
    main = "import torch, helper\ntorch.vmap(lambda x: helper.x * x.item())(torch.ones(2))\n"
    helper = write({"main.py": main, "helper.py": text})
    outcome = analyze_folder(tmp_path)
    assert [step.path for step in outcome.unreadable] == [helper]
    assert [finding.span.line for finding in outcome.findings] == [2]


def test_a_decorator_may_open_with_a_bracket(write, tmp_path):
    write({"main.py": "import torch\n@(\n    torch.vmap\n)\ndef f(x):\n    return x.item()\nf(torch.ones(2))\n"})
    assert reported(analyze_folder(tmp_path)) == [("main.py", 6, "escape")]


@pytest.mark.parametrize("seed", range(40))
def test_a_mutated_program_meets_no_internal_error(seed):
    path, text, errors = fuzz.faults(random.Random(seed).choice(fuzz.projects(fuzz.FOLDERS)), seed)
    assert errors == (), f"in this mutant of {path}:\n{text}"
