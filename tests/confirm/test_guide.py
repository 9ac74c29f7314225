"""The guide's files are written, and its commands are run and must print what it shows."""

import re
import subprocess
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"
BLOCK = re.compile(r"^```(?:python title=\"(?P<file>\S+)\"|console)\n(?P<text>.*?)^```$", re.MULTILINE | re.DOTALL)


def test_the_guide_is_true(write):
    commands = 0
    for block in BLOCK.finditer(GUIDE.read_text("utf-8")):
        if block["file"]:
            write({block["file"]: block["text"]})
            continue
        command, _, shown = block["text"].removeprefix("$ ").partition("\n")
        printed = subprocess.run(command, shell=True, capture_output=True, text=True).stdout
        pattern = ".*".join(map(re.escape, shown.strip().split("...")))
        assert re.fullmatch(pattern, printed.strip(), re.DOTALL), f"{command}\n{printed}"
        commands += 1
    assert commands == GUIDE.read_text("utf-8").count("\n$ ") > 0
