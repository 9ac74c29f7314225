"""Fills a registry on demand. Its entries are definitions in modules that we have not run."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from functools import lru_cache

from tlint.machine.machine import Machine
from tlint.program.modules import Source
from tlint.sources.walk import is_within
from tlint.syntax import ir
from tlint.values.scopes import Namespace

from .imports import module_at, open_module

_DEFINITION = re.compile(r"^(?:async +)?(?:def|class) ", re.MULTILINE)


def register(vm: Machine, home: Namespace, fillers: Collection[str], key: str, is_filled: Callable[[], bool]) -> None:
    """Run the statement that hands one of the `fillers` the `key`, or a definition of that name."""
    names = re.compile(rf"\b(?:{'|'.join(map(re.escape, fillers))})\b")
    files, needle = vm.finder.program.files, key.lower().encode()
    filler_names = [name.encode() for name in fillers]
    for path in _candidates(vm, home.source.path):
        vm.finder.depend_on(path)
        content = files.content(path) if files.is_readable(path) else b""
        if not (any(name in content for name in filler_names) and needle in content.lower()):
            continue
        source = vm.finder.program.source(path)
        entries = source.entries if names.search(source.text) else ()
        for entry in (each for each in entries if each.acts_on and _registers(source, each, names, key)):
            if namespace := open_module(vm, module_at(vm, path)):
                namespace.run(entry)
            if is_filled():
                return


def _registers(source: Source, entry: ir.Entry, fillers: re.Pattern[str], key: str) -> bool:
    text = source.text_of(entry)
    if entry.kind in ("def", "class"):
        text = _DEFINITION.split(text, maxsplit=1)[0]
    is_named = key.lower() in map(str.lower, entry.binds) or f'"{key}"' in text or f"'{key}'" in text
    return is_named and bool(fillers.search(text)) and "__main__" not in text


def _candidates(vm: Machine, home: str) -> list[str]:
    """Return the files of the registry's outermost package, the nearest first. A lone module's are its neighbours."""
    root = vm.finder.import_root(home)
    top = os.path.join(root, os.path.relpath(home, root).split(os.sep)[0])
    own = vm.finder.program.own
    if home in own:
        return _nearest_first(own, root if top == home else top, home)
    paths = frozenset(os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names)
    return _nearest_first(paths, top, home)


@lru_cache(maxsize=8)
def _nearest_first(paths: frozenset[str], folder: str, home: str) -> list[str]:
    modules = (path for path in paths if path.endswith(".py") and is_within(path, folder))
    return sorted(modules, key=lambda path: (-len(os.path.commonpath([path, home])), path))
