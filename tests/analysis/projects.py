"""Runs the analyzer on a folder, with libraries beside it."""

from pathlib import Path

from tlint.analysis.request import Request
from tlint.analysis.run import analyze
from tlint.vocabulary.rule import Conditions

#: The folder of a test's project that stands for `site-packages`.
SITE = "site"


def analyze_folder(folder, **options):
    files = tuple(sorted(str(path) for path in folder.rglob("*.py") if not path.is_relative_to(folder / SITE)))
    return analyze(Request(files, files, (str(folder),), (str(folder / SITE),), Conditions((2, 13)), **options))


def reported(outcome):
    """Return the file's name, the line and the rule of each finding, of an analysis that met no trouble."""
    assert outcome.internal_errors == ()
    assert outcome.unreadable == ()
    return [(Path(each.span.path).name, each.span.line, each.name) for each in outcome.findings]
