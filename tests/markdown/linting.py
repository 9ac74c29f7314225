"""Runs the analyzer in this process, on a folder of programs."""

from pathlib import Path

from tlint.analysis.request import Request
from tlint.vocabulary.rule import Conditions


def lint(folder, torch=(2, 13), strict=False):
    """Return the findings in the folder, which is a project of its own with no libraries."""
    # The examples also run beside old releases of torch, where libcst need not be installed.
    from tlint.analysis.run import analyze

    files = tuple(sorted(str(path) for path in Path(folder).rglob("*.py")))
    outcome = analyze(Request(files, files, (str(folder),), (), Conditions(torch, strict)))
    assert outcome.internal_errors == ()
    assert outcome.unreadable == ()
    return outcome.findings
