"""tlint against torch, on generated programs. For a long run: `python -m tests.generated`."""

import pytest

from tests.generated.comparison import compare, shrink
from tests.generated.programs import generate

PROGRAMS = 400
#: Of the programs that torch shows to be faulty.
MISSES_ALLOWED = 0.07


@pytest.fixture(scope="module")
def comparisons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    return [compare(generate(seed), folder) for seed in range(PROGRAMS)]


def of_kind(comparisons, *kinds):
    return [comparison for comparison in comparisons if comparison.kind in kinds]


def test_both_sound_and_faulty_programs_are_common(comparisons):
    assert len(of_kind(comparisons, "sound", "false finding")) > PROGRAMS / 4
    assert len(of_kind(comparisons, "found", "miss")) > PROGRAMS / 4


def test_no_sound_program_has_a_finding(comparisons, tmp_path):
    failures = of_kind(comparisons, "false finding", "internal error")
    assert not failures, str(shrink(failures[0], tmp_path))


def test_few_faulty_programs_are_missed(comparisons, tmp_path):
    misses, faulty = of_kind(comparisons, "miss"), of_kind(comparisons, "found", "miss")
    assert len(misses) <= MISSES_ALLOWED * len(faulty), str(shrink(misses[0], tmp_path))
