"""Runs the interpreter from one start."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase

from tlint.interpreter.effort import Effort, Guesses
from tlint.interpreter.imports import module_at, open_module
from tlint.interpreter.machine import Machine
from tlint.interpreter.witness import Witness
from tlint.program.modules import Finder, Program
from tlint.syntax.places import Place, Snippet
from tlint.torch_model.declared import wrapper_applying
from tlint.torch_model.module_tree import forget_modes, is_module
from tlint.values.kinds import Builtin, Class, Const, Descriptor, Function, Instance, Method, Module, Value
from tlint.values.signals import OutOfSteps, Raised
from tlint.vocabulary.findings import Step

from .arguments import assumed_call, assumed_instance, signature
from .fixes import find_fixes, with_fixes
from .reporting import findings_of
from .request import Request
from .results import Need, Result
from .scan import runs_code, transform_lines
from .starts import Start

#: The statements and calls that one run may take: in all, behind undecided branches outside transforms, and behind
#: those within each call of a transform. A script's values are known, so its steps are better spent.
_SCRIPT_STEPS, _FUNCTION_STEPS = (200_000, 8000, 20_000), (30_000, 800, 2500)
_COST_PER_FUNCTION, _COST_PER_RUN = 40, 50
#: A script's imports from the project run in order up to this many lines. Beyond that, names are read on demand.
_EAGER_LINES = 3000


def interpret(program: Program, request: Request, start: Start) -> Result:
    vm = machine_for(program, request, start)
    result = _run(vm, request, start)
    if vm.log.read_options and _leaves_sites_out(vm):
        vm = machine_for(program, request, start)
        vm.trusts_defaults = False
        _add_other_sites(result, _run(vm, request, start))
    return result


def _leaves_sites_out(vm: Machine) -> bool:
    """Say whether the code that ran names more transforms than it applied, as one behind `--compile` would be."""
    lines = {(at.path, line) for at in vm.log.sites for line in range(at.span.line, at.span.end_line + 1)}
    for path in vm.finder.program.own.intersection(vm.modules):
        source = vm.finder.source(path)
        for line in transform_lines(source.text, ()):
            if (path, line) not in lines and "import " not in source.lines[line - 1]:
                return True
    return False


def _add_other_sites(result: Result, other: Result) -> None:
    """What a run with unknown options finds counts only at the sites that the defaults do not reach."""
    result.presumed_findings += other.findings + other.presumed_findings
    result.presumed_sites += [site for site in other.sites + other.presumed_sites if site not in result.sites]
    result.dependencies.update(other.dependencies)
    result.own = sorted({*result.own, *other.own})
    result.internal_errors += other.internal_errors
    result.cost += other.cost


def _run(vm: Machine, request: Request, start: Start) -> Result:
    program = vm.finder.program
    run_start(vm, start)
    log = vm.log
    judged, ran = len(log.judgements), dict(log.sites)
    findings = findings_of(vm, log.judgements)
    listed = dict(log.unchecked)
    is_open = log.needs_callers or bool(vm.uncalled) or not ran
    entered = sorted({f"{code.at.path}:{code.at.snippet.first_line}" for code in log.entered if vm.is_own(code.at)})
    call_uncalled(vm, start)
    presumed = findings_of(vm, log.judgements[judged:])
    if start.assumed:
        findings, presumed, ran, listed = findings + presumed, [], log.sites, log.unchecked
    opened = [path for path in vm.finder.dependencies if path in program.own]
    errors = [(path, program.error_of(path)) for path in opened]
    fixes = find_fixes(vm, lambda witness: _run_watched(vm, request, start, witness))
    return Result(
        findings=with_fixes(findings, fixes),
        presumed_findings=with_fixes(presumed, fixes),
        sites=_steps(vm, ran),
        presumed_sites=_steps(vm, {at: name for at, name in log.sites.items() if at not in ran}),
        unchecked=_steps(vm, listed),
        presumed_unchecked=_steps(vm, {at: reason for at, reason in log.unchecked.items() if at not in listed}),
        unreadable=[Step(path, error.line, str(error)) for path, error in errors if error],
        internal_errors=log.internal_errors,
        entered=entered,
        need=Need.NOTHING if not is_open else Need.TRANSFORMED if log.saw_strict_transform else Need.CONTEXT,
        cost=vm.effort.taken + _COST_PER_FUNCTION * len(log.entered) + _COST_PER_RUN,
        dependencies=vm.finder.dependencies,
        own=sorted(opened),
    )


def _run_watched(first: Machine, request: Request, start: Start, witness: Witness) -> Machine:
    vm = machine_for(first.finder.program, request, start)
    vm.witness, vm.trusts_defaults = witness, first.trusts_defaults
    run_start(vm, start)
    call_uncalled(vm, start)
    return vm


def _steps(vm: Machine, notes: dict[Place, str]) -> list[Step]:
    return [Step(at.path, at.span.line, note) for at, note in notes.items() if vm.is_own(at)]


def _is_library_module(finder: Finder, start: Start) -> bool:
    """Say whether a file's own code runs because it is imported, and not as a script."""
    in_package = finder.import_root(start.path) != os.path.dirname(start.path)
    return in_package and not runs_code(finder.source(start.path).text, in_package=True)


def machine_for(program: Program, request: Request, start: Start) -> Machine:
    finder = Finder(program, start.path)
    is_guesswork = not start.assumed and (start.name or _is_library_module(finder, start))
    steps, outside, inside = _FUNCTION_STEPS if is_guesswork else _SCRIPT_STEPS
    vm = Machine(finder, request.conditions, Effort(steps, inside), Guesses(outside))

    def declared_wrapper(module: str, name: str) -> tuple[str, ...]:
        fitting = (
            each for each in request.wrappers if fnmatchcase(module, each.module) and fnmatchcase(name, each.name)
        )
        return next((each.transforms for each in fitting), ())

    if request.wrappers:
        vm.declared_wrapper = declared_wrapper
    return vm


def _attempt(vm: Machine, path: str, action: Callable[[], object]) -> None:
    at = vm.at
    try:
        with vm.guarded(path, at.snippet.first_line), suppress(Raised):
            action()
    except OutOfSteps:
        vm.at, vm.trace = at, None
        vm.unchecked("the analysis from here was cut off, since it took too many steps")


def run_start(vm: Machine, start: Start) -> None:
    module = module_at(vm, start.path)
    vm.at = Place(Snippet(start.path, 1, ()))
    if start.name:
        _attempt(vm, start.path, lambda: _run_function(vm, module, start))
    elif namespace := open_module(vm, module):
        vm.is_script, vm.eager_lines = True, 0 if _is_library_module(vm.finder, start) else _EAGER_LINES
        namespace.frame.variables["__name__"] = Const("__main__")
        _attempt(vm, start.path, namespace.run_in_order)


def _run_function(vm: Machine, module: Module, start: Start) -> None:
    namespace = open_module(vm, module)
    assert namespace
    vm.frame = namespace.frame
    for trusts_defaults in (True, False):  # A transform may lie behind a flag that is off by default.
        with suppress(Raised):
            _call_by_name(vm, module, start, trusts_defaults=trusts_defaults)
        if vm.log.sites or vm.uncalled:
            return


def _call_by_name(vm: Machine, module: Module, start: Start, *, trusts_defaults: bool) -> None:
    owner: Value = module
    *outer, name = start.name.split(".")
    for part in outer:
        owner = vm.attribute(owner, part)
    callee = vm.member(owner, name) if isinstance(owner, Class) else vm.attribute(owner, name)
    if not callee:
        return
    vm.at = definition_place(vm, callee) or vm.at
    if isinstance(owner, Class):
        if isinstance(callee, Descriptor) and callee.kind.endswith("method"):
            callee = vm.attribute(owner, name)
        else:
            instance = assumed_instance(vm, owner, trusts_defaults=trusts_defaults)
            if name == "__init__":
                return
            callee = Method(callee, instance)
    elif isinstance(callee, Class):
        callee = assumed_instance(vm, callee, trusts_defaults=trusts_defaults)
        if not (start.assumed and vm.find_attribute(callee, "__call__")):
            return
    if start.assumed:
        vm.invoke(wrapper_applying(tuple(start.assumed.split())), callee)
    elif callee not in vm.uncalled and not (isinstance(callee, Method) and callee.function in vm.uncalled):
        vm.call(callee, assumed_call(vm, callee, trusts_defaults=trusts_defaults))
    elif isinstance(callee, Method) and isinstance(callee.function, Builtin):
        vm.uncalled[Builtin("bound", lambda vm, call: vm.call(callee, call), callee)] = vm.uncalled.pop(callee.function)


def definition_place(vm: Machine, callee: Value) -> Place | None:
    if isinstance(callee, Class) and callee.code:
        return callee.code.at
    function, _ = signature(vm, callee)
    return function.code.at if function else None


def call_uncalled(vm: Machine, start: Start) -> None:
    """Call each transformed function that was made but not called, the outermost first."""
    called: set[Place] = set() if start.assumed else set(vm.log.sites)
    vm.is_script = False
    if not start.assumed:
        vm.effort.steps_left, _, vm.effort.per_transform = _FUNCTION_STEPS
    while vm.uncalled and vm.effort.steps_left > 0:
        function, site = next(reversed(vm.uncalled.items()))
        if site not in called and site not in vm.log.sites:
            called.add(site)
            vm.at = site
            for module in _modules_behind(function):
                forget_modes(vm, module)
            _attempt(vm, site.path, lambda: vm.call(function, assumed_call(vm, function)))  # noqa: B023 - called at once
        vm.uncalled.pop(function, None)


def _modules_behind(function: Value) -> list[Instance]:
    """Return the modules that a function is sure to use. Their owner may change their mode before calling it."""
    if isinstance(function, Builtin) and function.wrapped:
        return _modules_behind(function.wrapped)
    if isinstance(function, Method):
        return _modules_behind(function.receiver)
    if isinstance(function, Function):
        return [each for each in function.closure.variables.values() if is_module(each)]
    return [function] if is_module(function) else []
