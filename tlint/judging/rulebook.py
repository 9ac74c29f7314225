"""Finds the rules of every package in the entry-point group `tlint.rules`."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

from tlint.errors import TlintError
from tlint.vocabulary.findings import Verdict
from tlint.vocabulary.rule import Conditions, Rule

if TYPE_CHECKING:
    from tlint.vocabulary.events import Event

#: The one rule that judges comments instead of events.
UNUSED_CODE, UNUSED_NAME = "TL901", "unused-suppression"


@cache
def all_rules() -> tuple[Rule, ...]:
    from importlib.metadata import entry_points  # Slow to import, and a cached run needs no rule.

    rules: set[Rule] = set()
    for point in entry_points(group="tlint.rules"):
        try:
            loaded = point.load()
            values = [loaded] if isinstance(loaded, Rule) else [v for m in _walk(loaded) for v in vars(m).values()]
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise TlintError(f"the rule plugin `{point.name} = {point.value}` cannot be loaded: {cause}") from error
        rules.update(value for value in values if isinstance(value, Rule))
    if not rules:
        raise TlintError("no rules are registered; install tlint with pip, which registers the built-in ones")
    ordered = tuple(sorted(rules, key=lambda rule: (rule.code, rule.check.__module__)))
    _check_labels(ordered)
    return ordered


def judge(event: Event, conditions: Conditions) -> Iterator[tuple[Rule, Verdict]]:
    kind: type = type(event)
    for rule in _listeners(kind):
        if verdict := rule.check(event, conditions):
            yield rule, verdict


@cache
def _listeners(kind: type) -> tuple[Rule, ...]:
    return tuple(rule for rule in all_rules() if issubclass(kind, rule.events))


def _walk(module: ModuleType) -> Iterator[ModuleType]:
    import pkgutil

    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        yield from _walk(importlib.import_module(f"{module.__name__}.{child.name}"))


def _check_labels(rules: tuple[Rule, ...]) -> None:
    """Codes and names are written in comments and configs, so each must be well formed and name one rule."""
    owners = dict.fromkeys((UNUSED_CODE, UNUSED_NAME), "tlint")
    for rule in rules:
        module = rule.check.__module__
        if not re.fullmatch(r"[A-Z]+[0-9]+", rule.code) or not re.fullmatch(r"[a-z][a-z0-9-]*", rule.name):
            raise TlintError(f"the rule `{rule.code}` of {module} needs a code like XY101 and a name like my-rule")
        for label in (rule.code, rule.name):
            if label in owners:
                raise TlintError(f"both {owners[label]} and {module} declare a rule `{label}`")
            owners[label] = module
