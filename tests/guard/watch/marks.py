"""Compares what a guard found with the `# hazard: NAME` marks in a test's own source."""

import contextlib
import inspect
import re

import pytest

from runtime_guard import guard
from runtime_guard._private import TORCH_VERSION

#: Not `Exception`, which a typo in the program would satisfy.
TORCH_ERRORS = (RuntimeError, ValueError)

needs_compile = pytest.mark.skipif(TORCH_VERSION < (2, 4), reason="needs torch.compile and torch.export")


def marks_in(function, word="hazard"):
    lines, first = inspect.getsourcelines(function)
    found = ((number, re.search(rf"# {word}(?:: ([\w-]+))?", line)) for number, line in enumerate(lines, first))
    return [(number, mark[1]) for number, mark in found if mark]


def check(program, effect=None):
    """Run a program under a collecting guard. It must raise only if `effect` says so."""
    fails = effect in ("error", "crash", "fails")
    with pytest.raises(TORCH_ERRORS) if fails else contextlib.nullcontext(), guard(collect=True) as watch:
        program()
    assert sorted((finding["line"], finding["name"]) for finding in watch.findings) == marks_in(program)
    for finding in watch.findings:
        assert finding["effect"] in (("error", "crash") if effect == "fails" else (effect,))
    return watch.findings


def expect(effect=None):
    """Make a test of a program. `fails` stands for `error` or `crash`, whichever this torch does."""

    def decorate(program):
        def test(on_device):
            check(program, effect)

        return test

    return decorate
