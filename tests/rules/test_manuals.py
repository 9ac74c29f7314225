"""Every rule has a complete manual, and the reference in docs/ repeats it."""

import pytest

from scripts.write_rule_reference import PAGE, reference
from tests.markdown.examples import parse
from tlint.judging.rulebook import all_rules


@pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: rule.name)
def test_a_manual_shows_its_own_fault_and_the_mended_code(rule):
    faulty, mended = parse(rule.manual, rule.name)
    assert (faulty.name, mended.name) == (f"{rule.name}: Faulty", f"{rule.name}: Mended")
    assert [hazard.rule for hazard in faulty.hazards()] == [rule.name]
    assert not mended.hazards()
    assert not mended.raises()


def test_the_reference_is_current():
    assert PAGE.read_text("utf-8") == reference(), "run `python scripts/write_rule_reference.py`"
