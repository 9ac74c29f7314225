import re

import pytest

from tests.samples import finding
from tlint.analysis.request import Outcome
from tlint.sources.text import python_text, read_bytes
from tlint.vocabulary.findings import Edit, Fix, Span


class WordAnalyzer:
    """Stands in for the analyzer: it reports each `fault(replacement)`, or `risk(...)` whose fix is unsafe."""

    def __init__(self):
        self.requests = []
        self.afterwards = lambda: None

    def __call__(self, request):
        self.requests.append(request)
        findings = []
        for path in request.project_files:
            text = python_text(path, request.contents[path] if path in request.contents else read_bytes(path))
            for number, line in enumerate(text.split("\n"), 1):
                for match in re.finditer(r"(fault|risk)\((.*)\)", line):
                    start, end = match.start() + 1, match.end() + 1
                    fix = Fix("unwrap", (Edit(Span(path, number, start, number, end), match[2]),), match[1] == "fault")
                    findings.append(finding(path, number, start, end, fix=fix))
        self.afterwards()
        return Outcome(tuple(findings))


@pytest.fixture
def analyzer(monkeypatch):
    stand_in = WordAnalyzer()
    monkeypatch.setattr("tlint.analysis.run.analyze", stand_in)
    return stand_in
