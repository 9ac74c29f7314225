"""The analyzer's verdicts are what `measure.py` saw torch do, on each of five versions."""

from pathlib import Path

import pytest

from tests.markdown.linting import lint
from tests.matrix.cells import VERSIONS, measured, program
from tlint.vocabulary.findings import Effect

#: Faults that tlint does not report.
MISSED = {}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matrix")
    for probe, transform in {cell for version in VERSIONS for cell in measured(version)}:
        (folder / f"{probe}__{transform}.py").write_text(program(probe, transform), encoding="utf-8")
    return folder


@pytest.mark.parametrize("version", VERSIONS)
def test_each_cell_has_the_measured_effect(version, programs):
    findings = lint(programs, tuple(map(int, version.split("."))))
    faults = sorted((f for f in findings if f.effect is not Effect.FRAGILE), key=lambda f: f.effect.severity)
    worst = {tuple(Path(fault.span.path).stem.split("__")): fault.effect.value for fault in faults}
    expected = measured(version) | dict.fromkeys(MISSED.get(version, ()), "ok")
    assert {cell: worst.get(cell, "ok") for cell in expected} == expected
