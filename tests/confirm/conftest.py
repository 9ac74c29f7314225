import json
import subprocess
import sys
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def confirm():
    """Runs `tlint confirm` in a folder. The result has the findings by their line's text."""

    def run(folder, *command, options=(), **keywords):
        line = [sys.executable, "-m", "tlint", "confirm", "--no-cache", "--output-format", "json", *options, "--"]
        done = subprocess.run([*line, *command], cwd=folder, capture_output=True, text=True, timeout=300, **keywords)
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        found = {text_at(folder, finding): finding for finding in report["findings"]}
        return SimpleNamespace(status=done.returncode, stderr=done.stderr, report=report, found=found)

    return run


def text_at(folder, place):
    return (folder / place["path"]).read_text().split("\n")[place["line"] - 1].strip()
