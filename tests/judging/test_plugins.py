import sys

import pytest

from tlint.errors import TlintError
from tlint.judging.rulebook import all_rules

RULE = """
from tlint.vocabulary.events import Write
from tlint.vocabulary.rule import rule

@rule({!r}, {!r}, on=Write)
def check(event, conditions):
    return None
"""


@pytest.fixture
def load(write, tmp_path, monkeypatch):
    def load_with_plugin(source):
        write(
            {
                "house_rules.py": source,
                "house-1.dist-info/METADATA": "Name: house\nVersion: 1\n",
                "house-1.dist-info/entry_points.txt": "[tlint.rules]\nhouse = house_rules\n",
            }
        )
        monkeypatch.syspath_prepend(tmp_path)
        return all_rules.__wrapped__()

    yield load_with_plugin
    sys.modules.pop("house_rules", None)


def test_a_plugins_rule_joins_the_others(load):
    assert {rule.code for rule in load(RULE.format("HR1", "house"))} >= {"HR1", "TL101"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import gone", "plugin `house = house_rules` cannot be loaded: ModuleNotFoundError"),
        (RULE.format("TL101", "house"), "both house_rules and tlint_rules.data_read declare a rule `TL101`"),
        (RULE.format("HR1", "unused-suppression"), "both tlint and house_rules"),
        (RULE.format("hr 1", "house"), "needs a code like XY101"),
    ],
    ids=["broken", "same code", "same name", "malformed"],
)
def test_a_bad_plugin_is_named(load, source, message):
    with pytest.raises(TlintError, match=message):
        load(source)
