import itertools
from collections import Counter
from dataclasses import dataclass, replace

import pytest

from tlint.analysis import driver
from tlint.analysis.interpret import interpret
from tlint.analysis.machines import Machines
from tlint.analysis.request import Request
from tlint.analysis.starts import Start
from tlint.machine.snapshot import NotRestorable, Snapshot
from tlint.program.files import Files
from tlint.program.modules import Program
from tlint.values.kinds import Const, Unknown
from tlint.vocabulary.rule import Conditions

#: Each method would change what the others find, if its changes to the object lasted.
SOLVER = """
import functools
import torch
class Solver(torch.nn.Module):
    def __init__(self, fast=False):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(2, 2) for _ in range(8) for _ in range(8))
        self.steps, self.options, self.fast = [lambda x: x], {"cut": False}, fast
        self.scaled = functools.partial(self.apply_steps, 2)
    def apply_steps(self, scale, x):
        for step in self.steps:
            x = step(x)
        return (scale * x * (x.data if self.options["cut"] else x)).sum()
    def cuts(self, x: torch.Tensor):
        self.options["cut"] = True
        return torch.func.grad(self.scaled)(x)
    def appends(self, x: torch.Tensor):
        self.steps.append(lambda x: x * x.sum().item())
        return torch.func.grad(self.scaled)(x)
    def sound(self, x: torch.Tensor):
        return torch.func.grad(self.scaled)(x)
    def behind_a_flag(self, x: torch.Tensor):
        return torch.func.vmap(lambda row: row * row.sum().item())(x) if self.fast else x
    @staticmethod
    def alone(x: torch.Tensor):
        return torch.func.vmap(torch.sin)(x)
"""
METHODS = {"cuts": 14, "appends": 17, "sound": 20, "behind_a_flag": 22}


@pytest.fixture
def solver(tmp_path):
    path = tmp_path / "solver.py"
    path.write_text(SOLVER)
    request = Request((str(path),), (str(path),), (str(tmp_path),), (), Conditions((2, 13)))
    program = Program(Files({}), request.files, request.roots, ())
    return str(path), lambda: Machines(program, request)


def count_builds(monkeypatch, name):
    calls, real = [], getattr(driver, name)
    monkeypatch.setattr(driver, name, lambda *given, **named: calls.append(given) or real(*given, **named))
    return calls


def test_the_methods_of_a_class_share_its_object_and_find_what_they_would_alone(solver, monkeypatch):
    path, new_machines = solver
    starts = [Start(path, f"Solver.{name}", line) for name, line in METHODS.items()]
    alone = {start: interpret(new_machines(), start) for start in starts}
    assert [[each.span.line for each in result.findings] for result in alone.values()] == [[13], [18], [], [23]]
    builds, shared = count_builds(monkeypatch, "assumed_instance"), new_machines()
    shared.expect(starts)
    for start in itertools.chain.from_iterable(itertools.permutations(starts, 2)):
        assert interpret(shared, start) == alone[start]
    # With its defaults, and with its options open. A run that is watched for a fix builds its own.
    assert sum(not vm.watcher for vm, _ in builds) == 2


def test_a_static_method_builds_no_object(solver, monkeypatch):
    path, new_machines = solver
    builds = count_builds(monkeypatch, "assumed_instance")
    assert interpret(new_machines(), Start(path, "Solver.alone", 24)).sites
    assert not builds


def test_the_columns_of_an_audit_share_the_calls_that_were_made_up(solver, monkeypatch):
    path, new_machines = solver
    starts = [Start(path, "Solver.appends", 17, name, is_audited=True) for name in ("vmap", "fullgraph", "backward")]
    alone = [interpret(new_machines(), start) for start in starts]
    assert any(result.findings for result in alone)
    preparations, shared = count_builds(monkeypatch, "prepare_assumed"), new_machines()
    shared.expect(starts)
    assert [interpret(shared, start) for start in starts * 2] == alone * 2
    assert len(preparations) == 1


def test_a_beginning_that_was_dropped_runs_again(solver):
    path, new_machines = solver
    machines, start = new_machines(), Start(path, "Solver.cuts", 14)
    machines.expect([start, start])
    first = interpret(machines, start)
    kept = replace(first, dependencies=dict(first.dependencies))
    machines.clear()
    assert interpret(machines, start) == first == kept


def test_a_snapshot_restores_containers_fields_and_closures_in_place():
    value, counts, total = Unknown("x"), Counter(a=1), 0

    def add():
        nonlocal total
        total += 1
        return total

    items, members = [Const(1), (value, counts)], {value}
    before, snapshot = list(items), Snapshot({"items": items, "members": members, "add": add})
    for _ in range(2):
        assert add() == 1
        value.what, counts["b"] = "y", 2
        items.pop()
        members.clear()
        snapshot.restore()
        assert (items, members, value.what, counts) == (before, {value}, "x", {"a": 1})


@dataclass
class Foreign:
    count: int = 0


@pytest.mark.parametrize("held", [iter([1]), itertools.count(), (each for each in "ab"), Foreign()])
def test_a_snapshot_refuses_what_it_cannot_restore(held):
    with pytest.raises(NotRestorable):
        Snapshot([held])
