"""Sets the interpreter going: at the top of a script, or in a function with made-up arguments."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from tlint.gradients import kept, starved
from tlint.interpreter.generators import drain
from tlint.interpreter.imports import module_at, open_module
from tlint.machine.machine import Machine
from tlint.models.torch.nn import unheld
from tlint.program.modules import Source
from tlint.syntax import ir
from tlint.syntax.places import Place, Snippet
from tlint.syntax.remembering import remembered
from tlint.tensors.module_tree import forget_modes, is_module
from tlint.values.kinds import Builtin, Call, Class, Const, Descriptor, Function, Instance, Method, Module, Seq, Value
from tlint.values.scopes import Namespace
from tlint.values.signals import OutOfSteps, Raised

from .arguments import assumed_call, assumed_instance, signature
from .assumed.running import prepare_assumed
from .hooks import train_hook
from .machines import FOR_FUNCTIONS, Machines, is_library_module
from .search.scan import transform_lines
from .starts import HOOK, MODULE, Start, is_static
from .trained import train_module

T = TypeVar("T")
#: A script's imports from the project run in order up to this many lines. Beyond that, names are read on demand.
_EAGER_LINES = 3000


def _attempt(vm: Machine, path: str, action: Callable[[], T]) -> T | None:
    at = vm.at
    try:
        with vm.guarded(path, at.snippet.first_line), suppress(Raised):
            return action()
    except OutOfSteps:
        vm.at, vm.trace = at, None
        vm.unchecked("the analysis from here was cut off, since it took too many steps")
    return None


def drive(machines: Machines, start: Start) -> Machine:
    vm = run_start(machines, start)
    call_leftovers(vm, start)
    return vm


def run_start(machines: Machines, start: Start) -> Machine:
    if start.assumed:
        vm = _run_assumed(machines, start)
    elif start.trained_as:
        vm = machines.new(start)
        _attempt(vm, start.path, partial(_run_trained, vm, _enter_module(vm, start), start))
    elif start.name:
        vm = _run_function(machines, start)
    else:
        _run_script(vm := machines.new(start), start)
    if vm.effort.steps_left >= 0:  # A run that was cut off has not shown that anything never happens.
        for conclude in (starved.conclude, unheld.conclude, kept.conclude):
            _attempt(vm, start.path, partial(conclude, vm))
    return vm


def _open(vm: Machine, start: Start) -> tuple[Module, Namespace]:
    module = module_at(vm, start.path)
    vm.at = Place(Snippet(start.path, 1, ()))
    namespace = open_module(vm, module)
    assert namespace
    return module, namespace


def _enter_module(vm: Machine, start: Start) -> Module:
    module, namespace = _open(vm, start)
    vm.frame = namespace.frame
    return module


def _run_script(vm: Machine, start: Start) -> None:
    _, namespace = _open(vm, start)
    vm.premises = replace(vm.premises, sees_whole_program=True)
    vm.eager_lines = 0 if is_library_module(vm.finder, start) else _EAGER_LINES
    namespace.frame.variables["__name__"] = Const("__main__")
    _attempt(vm, start.path, namespace.run_in_order)


def _run_trained(vm: Machine, module: Module, start: Start) -> None:
    name, _, method = start.name.partition(".")
    if not isinstance(cls := vm.attribute(module, name), Class) or not cls.code:
        return
    own = cls.members and cls.members.lookup(method)
    vm.at = (own and _definition_place(vm, own)) or cls.code.at
    if not vm.is_own(vm.at):  # A library's decorator has wrapped it.
        vm.at = cls.code.at
    if start.trained_as == HOOK:
        train_hook(vm, cls, method)
    else:
        train_module(vm, cls)


def _run_assumed(machines: Machines, start: Start) -> Machine:
    def begin() -> tuple[Machine, Callable[[list[str]], None] | None]:
        vm = machines.new(start)

        def prepare() -> Callable[[list[str]], None] | None:
            owner = _owner(vm, start)
            callee = _callee(vm, owner, start)
            return prepare_assumed(vm, start, owner, callee) if callee else None

        return vm, _attempt(vm, start.path, prepare)

    vm, transform = machines.resume(start, begin)
    if transform:
        _attempt(vm, start.path, partial(transform, start.assumed.split()))
    return vm


def _run_function(machines: Machines, start: Start) -> Machine:
    first = _run_with(machines, start, trusts_defaults=True)
    has_ended_well = not first.log.internal_errors and first.effort.steps_left >= 0
    if first.log.sites or first.uncalled or not (first.log.took_default and has_ended_well):
        return first
    # A transform may lie behind a flag that is off by default.
    vm = _run_with(machines, start, trusts_defaults=False)
    vm.log.follow_on(first.log)
    vm.finder.follow_on(first.finder)
    return vm


def _run_with(machines: Machines, start: Start, *, trusts_defaults: bool) -> Machine:
    needs_object = not is_static(machines.program.source(start.path).entries, start)

    def begin() -> tuple[Machine, tuple[Value, Value | None] | None]:
        vm = machines.new(start)

        def build() -> tuple[Value, Value | None]:
            owner = _owner(vm, start)
            if not (isinstance(owner, Class) and needs_object):
                return owner, None
            vm.at = owner.code.at if owner.code and vm.is_own(owner.code.at) else vm.at
            return owner, assumed_instance(vm, owner, trusts_defaults=trusts_defaults)

        return vm, _attempt(vm, start.path, build)

    vm, built = machines.resume(start, begin, needs_object, trusts_defaults)
    if built:
        _attempt(vm, start.path, partial(_call_by_name, vm, start, *built, trusts_defaults=trusts_defaults))
    return vm


def _owner(vm: Machine, start: Start) -> Value:
    owner: Value = _enter_module(vm, start)
    for part in start.name.split(".")[:-1]:
        owner = vm.attribute(owner, part)
    return owner


def _callee(vm: Machine, owner: Value, start: Start) -> Value | None:
    """Find what the start names, and go to its definition."""
    name = start.name.rpartition(".")[2]
    callee = vm.member(owner, name) if isinstance(owner, Class) else vm.attribute(owner, name)
    if isinstance(callee, Descriptor) and isinstance(setter := callee.setter, Function):
        callee = setter if setter.code.at.snippet.first_line == start.line else callee
    vm.at = (callee and _definition_place(vm, callee)) or vm.at
    return callee


def _call_by_name(vm: Machine, start: Start, owner: Value, instance: Value | None, *, trusts_defaults: bool) -> None:
    name, callee = start.name.rpartition(".")[2], _callee(vm, owner, start)
    if not callee or (instance and name == "__init__"):
        return
    if isinstance(owner, Class):
        takes_none = isinstance(callee, Descriptor) and callee.kind.endswith("method")
        callee = Method(callee, instance) if instance and not takes_none else vm.attribute(owner, name)
    elif isinstance(callee, Class):
        assumed_instance(vm, callee, trusts_defaults=trusts_defaults)
        return
    if callee not in vm.uncalled and not (isinstance(callee, Method) and callee.function in vm.uncalled):
        _call_through(vm, callee, assumed_call(vm, callee, trusts_defaults=trusts_defaults))
    elif isinstance(callee, Method) and isinstance(callee.function, Builtin):
        vm.uncalled[Builtin("bound", lambda call: vm.call(callee, call), callee)] = vm.uncalled.pop(callee.function)


def _call_through(vm: Machine, callee: Value, call: Call) -> None:
    """Call a function, and run the generator that it may return."""
    if isinstance(result := vm.call(callee, call), Seq):
        drain(vm, result, is_ahead=True)


def _definition_place(vm: Machine, callee: Value) -> Place | None:
    if isinstance(callee, Class) and callee.code:
        return callee.code.at
    function, _ = signature(vm, callee)
    return function.code.at if function else None


def call_leftovers(vm: Machine, start: Start) -> None:
    """Call the functions that the run made but did not call, if they hold a transform or are transformed."""
    if start.trained_as == MODULE or start.is_audited:
        return
    vm.premises = replace(vm.premises, sees_whole_program=False)
    if not start.assumed:
        vm.effort.steps_left, vm.effort.per_transform = FOR_FUNCTIONS.in_all, FOR_FUNCTIONS.branches_inside
    while vm.closures and vm.effort.steps_left > 0:
        code, closure = vm.closures.popitem()
        if code not in vm.log.entered and _holds_unreached_transform(vm, code):
            _call_assuming(vm, closure, code.at)
    called: set[Place] = set()
    while vm.uncalled and vm.effort.steps_left > 0:
        function, site = next(reversed(vm.uncalled.items()))  # The last one made is the outermost.
        if site not in called and site not in vm.log.sites:
            called.add(site)
            _call_assuming(vm, function, site)
        vm.uncalled.pop(function, None)


def _call_assuming(vm: Machine, function: Value, at: Place) -> None:
    vm.at = at
    for module in _modules_behind(function):
        forget_modes(vm, module)
    _attempt(vm, at.path, lambda: _call_through(vm, function, assumed_call(vm, function)))


def _holds_unreached_transform(vm: Machine, code: ir.Function) -> bool:
    snippet = code.at.snippet
    # Positions are costly, so the definition around it is tested first.
    around = range(snippet.first_line, snippet.first_line + len(snippet.lines))
    if not code.body or not any(line in around for line in _transform_lines(vm.finder.source(snippet.path))):
        return False
    return any(
        code.at.span.line <= line <= code.body[-1].at.span.end_line for line in unreached_lines(vm, snippet.path)
    )


@remembered
def _transform_lines(source: Source) -> list[int]:
    return [line for line in transform_lines(source.text, ()) if "import " not in source.lines[line - 1]]


def unreached_lines(vm: Machine, path: str) -> list[int]:
    """Return the lines of a file that may name a transform, but where none has run."""
    spans = [at.span for at in vm.log.sites if at.path == path]
    lines = _transform_lines(vm.finder.searched(path))
    return [line for line in lines if not any(span.line <= line <= span.end_line for span in spans)]


def _modules_behind(function: Value) -> list[Instance]:
    """Return the modules that a function is sure to use. Their owner may change their mode before calling it."""
    if isinstance(function, Builtin) and function.wrapped:
        return _modules_behind(function.wrapped)
    if isinstance(function, Method):
        return _modules_behind(function.receiver)
    if isinstance(function, Function):
        return [each for each in function.closure.variables.values() if is_module(each)]
    return [function] if is_module(function) else []
