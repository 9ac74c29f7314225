"""Gives each start its machine. Starts that begin alike, as by building one class's object, share that work."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple, TypeVar

from tlint.interpreter.interpreter import Interpreter
from tlint.machine.effort import BranchBudget, Effort
from tlint.machine.machine import Machine, Watcher
from tlint.machine.premises import Premises
from tlint.machine.snapshot import NotRestorable, Snapshot
from tlint.models import load_models
from tlint.models.torch.transforms.declared import wrapper_applying
from tlint.program.modules import Finder, Program
from tlint.syntax.places import Place, Snippet
from tlint.values.kinds import Value

from .request import Request, Target
from .search.scan import runs_code
from .starts import HOOK, MODULE, Start

T = TypeVar("T")
#: A shorter beginning is quicker to run again than to record.
_STEPS_WORTH_KEEPING = 30
#: Bounds the memory, which grows with the steps that the kept beginnings took.
_MOST_STEPS_KEPT = 150_000


@dataclass(frozen=True)
class _Budget:
    """The statements and calls that a run may take."""

    in_all: int
    in_libraries: int
    #: Behind undecided branches: outside transforms, and within each call of one.
    branches_outside: int
    branches_inside: int


#: A script's values are known, so its steps are better spent.
_FOR_SCRIPTS, FOR_FUNCTIONS = _Budget(200_000, 80_000, 8000, 20_000), _Budget(30_000, 20_000, 800, 2500)
#: A project has hundreds of modules, and the parts of each have starts of their own.
_FOR_MODULES = _Budget(10_000, 5000, 1500, 500)


def is_library_module(finder: Finder, start: Start) -> bool:
    """Say whether a file's own code runs because it is imported, and not as a script."""
    in_package = finder.import_root(start.path) != os.path.dirname(start.path)
    return in_package and not runs_code(finder.source(start.path).text, in_package=True)


def machine_for(program: Program, request: Request, start: Start) -> Machine:
    finder = Finder(program, start.path)
    is_guesswork = not start.assumed and (start.name or is_library_module(finder, start))
    by_kind = {MODULE: _FOR_MODULES, HOOK: _FOR_SCRIPTS}
    budget = by_kind.get(start.trained_as, FOR_FUNCTIONS if is_guesswork else _FOR_SCRIPTS)
    load_models()
    vm = Interpreter(
        finder,
        request.conditions,
        Effort(budget.in_all, budget.in_libraries, budget.branches_inside),
        BranchBudget(budget.branches_outside),
    )
    vm.at = Place(Snippet(start.path, start.line, ()))
    if request.wrappers:
        vm.declared_wrapper = partial(_declared_wrapper, vm, request.wrappers)
    return vm


def _declared_wrapper(vm: Machine, wrappers: Sequence[Target], module: str, name: str) -> Value | None:
    fitting = (each for each in wrappers if fnmatchcase(module, each.module) and fnmatchcase(name, each.name))
    return next((wrapper_applying(vm, each.transforms) for each in fitting), None)


class _Kept(NamedTuple):
    machine: Machine
    made: Any
    snapshot: Snapshot
    steps: int


class Machines:
    """A start gets the same result whether its beginning was run or restored."""

    def __init__(
        self, program: Program, request: Request, *, trusts_defaults: bool = True, watcher: Watcher | None = None
    ) -> None:
        self.program, self.request = program, request
        self._premises, self._watcher = Premises(trusts_defaults=trusts_defaults), watcher
        self._demand: Counter[Hashable] = Counter()
        self._kept: dict[Hashable, _Kept] = {}
        self._in_use: list[_Kept] = []

    def new(self, start: Start) -> Machine:
        vm = machine_for(self.program, self.request, start)
        vm.premises, vm.watcher = self._premises, self._watcher
        return vm

    def expect(self, starts: Iterable[Start]) -> None:
        """A beginning is kept only once a second start is known to want it."""
        self._demand.update(start.beginning for start in starts)

    def resume(self, start: Start, begin: Callable[[], tuple[Machine, T]], *choices: bool) -> tuple[Machine, T]:
        """Return a machine that has run the beginning, and what that made. It serves until `rewind`."""
        key = start.beginning, choices
        if not (kept := self._kept.pop(key, None)):
            vm, made = begin()
            with suppress(NotRestorable):
                is_worth_it = vm.effort.taken >= _STEPS_WORTH_KEEPING and self._demand[start.beginning] > 1
                kept = _Kept(vm, made, Snapshot(vm, made), vm.effort.taken) if is_worth_it else None
            if not kept:
                return vm, made
        self._kept[key] = kept
        self._in_use.append(kept)
        return kept.machine, kept.made

    def rewind(self) -> None:
        while self._in_use:
            self._in_use.pop().snapshot.restore()
        while sum(each.steps for each in self._kept.values()) > _MOST_STEPS_KEPT:
            self._drop_oldest()

    def clear(self) -> None:
        while self._kept:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        oldest = self._kept.pop(next(iter(self._kept)))
        oldest.snapshot.dismantle()
        vars(oldest.machine).clear()
