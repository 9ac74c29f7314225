"""Runs the interpreter from one start, and turns what it saw into a result."""

from __future__ import annotations

import sys
from dataclasses import replace

from tlint.judging.rulebook import all_rules
from tlint.machine.log import Log
from tlint.machine.machine import Machine
from tlint.syntax.places import Place
from tlint.values.paths import answers
from tlint.vocabulary.findings import Step
from tlint.vocabulary.transform_table import TRANSFORMS
from tlint.vocabulary.transforms import Mode

from .driver import call_leftovers, drive, run_start, unreached_lines
from .fixes.asking import find_fixes, with_fixes
from .fixes.facts import FixFacts
from .machines import Machines
from .reporting import findings_of, unsure_faults
from .request import Request
from .results import Need, Result
from .starts import MODULE, Start


def interpret(machines: Machines, start: Start) -> Result:
    try:
        return _interpret(machines, start)
    finally:
        machines.rewind()
        answers.cache_clear()  # Its questions keep the run's whole heap alive.


def _interpret(machines: Machines, start: Start) -> Result:
    program, request = machines.program, machines.request
    vm = run_start(machines, start)
    result = _result(vm, request, start)
    if start.trained_as == MODULE:
        return _of_module(vm, start, result)
    if vm.log.read_options:
        result.members_read = None  # What follows searches all the open files.
    # A transform may lie behind an option, such as `--compile`.
    if vm.log.read_options and any(unreached_lines(vm, path) for path in program.own.intersection(vm.modules)):
        vm = run_start(Machines(program, request, trusts_defaults=False), start)
        _add_other_sites(result, _result(vm, request, start))
    return result


def _of_module(vm: Machine, start: Start, result: Result) -> Result:
    """The sites inside a module are left to their own starts."""
    here = [Step(start.path, start.line, start.name.partition(".")[0])] if vm.log.module else []
    cause = next(iter(vm.log.unchecked.values()), None)
    gaps = [replace(step, note=f"{step.note}: {cause}") for step in here if cause]
    findings = [each for each in result.findings if each.transforms == ("backward",) and here]
    bare = replace(result, findings=findings, sites=[], partly_checked=[], not_checked=[], entered=[])
    return replace(bare, modules=here, partly_checked_modules=gaps)


def _add_other_sites(result: Result, other: Result) -> None:
    """What a run with unknown options finds counts only at the sites that the defaults do not reach."""
    reached = {(site.path, site.line) for site in result.sites + result.presumed_sites}
    result.presumed_findings += other.findings + other.presumed_findings
    result.presumed_sites += [site for site in other.sites + other.presumed_sites if site not in result.sites]
    result.partly_checked += [step for step in other.partly_checked if (step.path, step.line) not in reached]
    result.not_checked += [step for step in other.not_checked if (step.path, step.line) not in reached]
    result.presumed_unchecked += other.unchecked + other.presumed_unchecked
    result.missing_packages += other.missing_packages
    result.dependencies.update(other.dependencies)
    result.internal_errors += other.internal_errors


def _result(vm: Machine, request: Request, start: Start) -> Result:
    program = vm.finder.program
    log = vm.log
    judged, ran = len(log.judgements), dict(log.sites)
    findings = findings_of(vm, log.judgements)
    listed = log.unchecked | unsure_faults(vm, log.judgements)
    is_open = log.needs_callers or bool(vm.uncalled) or not ran
    entered = sorted({f"{code.at.path}:{code.at.snippet.first_line}" for code in log.entered if vm.is_own(code.at)})
    call_leftovers(vm, start)
    presumed = findings_of(vm, log.judgements[judged:])
    unchecked = log.unchecked | unsure_faults(vm, log.judgements)
    if start.assumed:
        findings, presumed, ran, listed = findings + presumed, [], log.sites, unchecked
    vm.finder.dependencies.update({path: program.files.digest(path) for path in _plugin_files()})
    opened = [path for path in vm.finder.dependencies if path in program.own]
    errors = [(path, program.error_of(path)) for path in opened]
    fixes = {} if start.is_audited else find_fixes(vm, lambda facts: _run_watched(vm, request, start, facts))
    return Result(
        findings=with_fixes(findings, fixes),
        presumed_findings=with_fixes(presumed, fixes),
        sites=_steps(vm, ran),
        presumed_sites=_steps(vm, {at: name for at, name in log.sites.items() if at not in ran}),
        partly_checked=_steps(vm, log.partly_checked),
        not_checked=_steps(vm, log.not_checked),
        missing_packages=[step for name, at in log.missing.items() for step in _steps(vm, {at: name})],
        unchecked=_steps(vm, listed),
        presumed_unchecked=_steps(vm, {at: reason for at, reason in unchecked.items() if at not in listed}),
        unreadable=[Step(path, error.line, str(error)) for path, error in errors if error],
        internal_errors=list(log.internal_errors),
        entered=entered,
        need=_need(log) if is_open else Need.NOTHING,
        dependencies=dict(vm.finder.dependencies),
        members_read=frozenset(vm.finder.members_read) if request.memory else None,
    )


def _need(log: Log) -> Need:
    if log.saw_strict_transform:
        return Need.TRANSFORMED
    # Almost nothing fails under a `compile` that may break its graph, so its callers are not worth a search.
    modes = {TRANSFORMS[name].modes for name in log.sites.values()}
    return Need.NOTHING if modes == {(Mode.COMPILE,)} else Need.CONTEXT


def _run_watched(first: Machine, request: Request, start: Start, facts: FixFacts) -> Machine:
    machines = Machines(first.finder.program, request, trusts_defaults=first.premises.trusts_defaults, watcher=facts)
    return drive(machines, start)


def _plugin_files() -> list[str]:
    """Return the source files of other people's rules, on which every result depends."""
    packages = {rule.check.__module__.partition(".")[0] for rule in all_rules()} - {"tlint_rules"}
    modules = (
        [module for name, module in list(sys.modules.items()) if name.partition(".")[0] in packages] if packages else []
    )
    return [path for module in modules if (path := getattr(module, "__file__", None))]


def _steps(vm: Machine, notes: dict[Place, str]) -> list[Step]:
    return [Step(at.path, at.span.line, note) for at, note in notes.items() if vm.is_own(at)]
