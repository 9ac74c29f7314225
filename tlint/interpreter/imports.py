"""Import statements and the attributes of modules, for which stubs may stand in."""

from __future__ import annotations

import os
import sys
from bisect import insort
from collections.abc import Iterator
from functools import partial
from operator import itemgetter

from tlint.machine import stubs
from tlint.machine.machine import Machine
from tlint.machine.registry import external, is_modelled
from tlint.program.modules import MOST_STAR_IMPORTS, UNREAD_PACKAGES, Location, Source
from tlint.syntax import ir
from tlint.syntax.remembering import remembered
from tlint.values.kinds import Const, Deferred, External, Module, Seq, Unknown, Value, as_str
from tlint.values.scopes import Namespace
from tlint.values.signals import Raised

from .namespaces import LazyNamespace

IMPORT_ERRORS = frozenset({"ImportError", "ModuleNotFoundError"})


def load(vm: Machine, name: str, location: Location) -> Module:
    key = location.path or location.folders[0]
    if key not in vm.modules:
        module = vm.modules[key] = Module(name, location.path, location.folders)
        if location.path in vm.finder.program.own and vm.eager_lines > 0:
            vm.eager_lines -= len(vm.finder.source(key).lines)
            if vm.eager_lines >= 0 and (namespace := open_module(vm, module)):
                namespace.run_in_order()
    return vm.modules[key]


def open_module(vm: Machine, module: Module) -> Namespace | None:
    """Index the module's file. That waits until one of its names is needed."""
    if module.path and not module.namespace:
        source = vm.finder.source(module.path)
        replaced = _replaced_definitions(vm, module, source.entries)
        entries = [entry for entry in source.entries if entry not in replaced] if replaced else source.entries
        with vm.setting(stack=()):
            module.namespace = LazyNamespace(vm, source, None, entries)
        variables = module.namespace.frame.variables
        variables.born = 0
        variables.update({entry.binds[0]: value for entry, value in replaced.items()})
        variables.update({"__name__": Const(module.name), "__file__": Const(module.path)})
        if module.folders:
            variables["__path__"] = vm.seq("list", map(Const, module.folders))
        variables["__package__"] = Const(module.name if module.folders else module.name.rpartition(".")[0])
    return module.namespace


def _stubs_of(vm: Machine, dotted: str) -> Iterator[Namespace]:
    for name, location in vm.finder.stubs_of(dotted):
        if location.path and (stub := open_module(vm, load(vm, name, location))):
            yield stub


def _stubs_over(vm: Machine, module: Module) -> list[Namespace]:
    if not vm.finder.stubs_of(module.name) or vm.finder.is_stub(module.path or module.folders[0]):
        return []
    return list(_stubs_of(vm, module.name))


def _replaced_definitions(vm: Machine, module: Module, entries: list[ir.Entry]) -> dict[ir.Entry, Value]:
    """Return the functions and classes that stubs stand in for, so that the module's own code uses those too."""
    replaced: dict[ir.Entry, Value] = {}
    for stub in reversed(_stubs_over(vm, module)):
        names = stubs.replaced_in_source(stub) if module.path in vm.finder.program.own else stubs.offered(stub)
        for entry in entries:
            if entry.kind in ("def", "class") and entry.binds[0] in names:
                replaced[entry] = Deferred(partial(stubs.definition, stub, entry.binds[0]))
    return replaced


def module_at(vm: Machine, path: str) -> Module:
    folders = (os.path.dirname(path),) if os.path.basename(path) == "__init__.py" else ()
    return load(vm, vm.finder.module_name(path), Location(path, folders))


def import_module(vm: Machine, dotted: str, level: int = 0) -> Value:
    parts = dotted.split(".") if dotted else []
    module: Value | None
    if level:
        folder = vm.frame.module.source.path
        for _ in range(level):
            folder = os.path.dirname(folder)
        name = vm.finder.module_name(os.path.join(folder, "__init__.py"))
        module = load(vm, name, vm.finder.package(folder))
    elif parts and (location := vm.finder.top_level(parts[0])):
        module = load(vm, parts.pop(0), location)
    else:
        return external(dotted)
    for part in parts:
        module = _submodule(vm, module, part) if isinstance(module, Module) else None
    return module or External(f"{'.' * level}{dotted}")


def loaded_module(vm: Machine, name: str) -> Value:
    """Return `sys.modules[name]`. A module mostly asks for itself, which may be `__main__`."""
    here = vm.frame.module
    return module_at(vm, here.source.path) if name == as_str(here.lookup("__name__")) else import_module(vm, name)


def _submodule(vm: Machine, package: Module, name: str) -> Module | None:
    location = vm.finder.find(f"{package.name}.{name}", package.folders)
    return load(vm, f"{package.name}.{name}".lstrip("."), location) if location else None


def is_missing(name: str) -> bool:
    """Say whether an `External` stands for a module that was not found."""
    root = name.partition(".")[0]
    return root not in UNREAD_PACKAGES and root not in sys.stdlib_module_names


def _fails(vm: Machine, statement: ir.Import) -> bool:
    """Say whether code probes for an optional package that is absent."""
    if statement.level or statement.at.number is None:
        return False
    root = statement.module.partition(".")[0]
    if not (vm.handled or vm.catching) and vm.finder.stubs_of(root):
        return False
    if vm.is_own(statement.at):  # Without torch, the environment is not the one where the user's code runs.
        is_probe = not vm.handled.isdisjoint(IMPORT_ERRORS)
        if not (is_probe and vm.finder.inside(vm.finder.program.site_paths, "torch")):
            return False
    return is_missing(root) and not vm.finder.top_level(root)


def run_import(vm: Machine, statement: ir.Import) -> None:
    frame = vm.frame

    def find_module() -> Value:
        with vm.setting(frame=frame):
            module = import_module(vm, statement.module, statement.level)
            return import_module(vm, statement.alias) if statement.binds_root else module

    def resolve() -> Value:
        module = find_module()
        if statement.member is None:
            return module
        if isinstance(module, Module) and module.namespace is frame.namespace:  # `from . import x` in a package
            return _submodule(vm, module, statement.member) or Unknown(f"`{statement.member}`")
        return vm.attribute(module, statement.member)

    if _fails(vm, statement):
        raise Raised("ModuleNotFoundError")
    if vm.eager_lines > 0 and vm.is_own(statement.at):
        package = find_module()
        if isinstance(package, Module) and statement.member and package.path in vm.finder.program.own:
            _submodule(vm, package, statement.member)
    if statement.member == "*":
        insort(frame.module.star_imports, (statement.at.snippet.first_line, find_module()), key=itemgetter(0))
    else:
        vm.write(frame.home_of(statement.alias), statement.alias, Deferred(resolve) if frame.namespace else resolve())


def external_attribute(vm: Machine, owner: External, name: str) -> Value:
    """Return an attribute of something that is not read, such as a library that is not installed."""
    is_module = vm.finder.stubs_of(owner.name) and not owner.name.rpartition(".")[2][:1].isupper()
    stubbed = stubs.attribute(vm, _stubs_of(vm, owner.name), name) if is_module else None
    return stubbed or external(f"{owner.name}.{name}")


def module_attribute(vm: Machine, module: Module, name: str) -> Value | None:
    if module.path not in vm.finder.program.own and (stubbed := stubs.attribute(vm, _stubs_over(vm, module), name)):
        return stubbed
    namespace = open_module(vm, module)
    is_hinted = namespace and module.folders and _is_only_hinted(namespace, name)
    if is_hinted and (submodule := _submodule(vm, module, name)):
        return submodule
    if namespace and (value := namespace.lookup(name)):
        return value
    if submodule := _submodule(vm, module, name):
        return submodule
    if namespace and not name.startswith("__") and (fallback := namespace.lookup("__getattr__")):
        try:
            return vm.invoke(fallback, Const(name))
        except Raised:
            return None
    return None


def _is_only_hinted(package: Namespace, name: str) -> bool:
    """Star imports that serve only type checkers hide no submodule, and a search of them opens the whole package."""
    is_lazy = _has_only_hinted_stars(package.source) and name not in package.frame.variables
    return is_lazy and not any(name in entry.binds for entry in package.entries)


@remembered
def _has_only_hinted_stars(source: Source) -> bool:
    stars = [source.lines[entry.lines.start - 1] for entry in source.entries if "*" in entry.binds]
    # The outline lists no other import that is indented.
    return bool(stars) and all(line[:1].isspace() for line in stars)


def exported(vm: Machine, module: Value, name: str) -> Value | None:
    """Return what `from module import *` binds to the name."""
    if isinstance(module, External):
        member = external_attribute(vm, module, name)
        return member if not isinstance(member, External) or is_modelled(member.name) else None
    if not isinstance(module, Module) or not module.path:
        return None
    text = vm.finder.source(module.path).text
    if module.path not in vm.finder.program.own and text.count("import *") > MOST_STAR_IMPORTS:
        return None
    namespace = open_module(vm, module) if name in text or "import *" in text else None
    if not namespace or not namespace.may_hold(name):
        return None
    listed = namespace.lookup("__all__")
    if isinstance(listed, Seq) and listed.items.rest is None:
        return namespace.lookup(name) if name in map(as_str, listed.items.known) else None
    return None if name.startswith("_") else namespace.lookup(name)
