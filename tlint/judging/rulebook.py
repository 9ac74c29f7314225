"""Finds the rules of every package in the entry-point group `tlint.rules`."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator
from functools import cache
from types import ModuleType

from tlint.vocabulary.events import Event
from tlint.vocabulary.findings import Verdict
from tlint.vocabulary.rule import Conditions, Rule


@cache
def all_rules() -> tuple[Rule, ...]:
    from importlib.metadata import entry_points  # Slow to import, and a cached run needs no rule.

    modules = [module for point in entry_points(group="tlint.rules") for module in _walk(point.load())]
    rules = {value for module in modules for value in vars(module).values() if isinstance(value, Rule)}
    return tuple(sorted(rules, key=lambda rule: rule.code))


def judge(event: Event, conditions: Conditions) -> Iterator[tuple[Rule, Verdict]]:
    for rule in _listeners(type(event)):
        if verdict := rule.check(event, conditions):
            yield rule, verdict


@cache
def _listeners(kind: type[Event]) -> tuple[Rule, ...]:
    return tuple(rule for rule in all_rules() if issubclass(kind, rule.events))


def _walk(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        yield from _walk(importlib.import_module(f"{module.__name__}.{child.name}"))
