"""Makes up a call. Its tensors exist beforehand, so that a transform can wrap them before the rest is built."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tlint.analysis.arguments import argument_for, built, signature
from tlint.machine.machine import Machine
from tlint.syntax import ir
from tlint.tensors.module_tree import forget_modes, is_module
from tlint.tensors.operands import fresh
from tlint.tensors.presumed import annotation_names
from tlint.values.kinds import Call, Class, Const, Function, Plain, Value, is_none
from tlint.values.paths import Why
from tlint.values.tensors import Presumption, Tensor

from .roles import Role, is_exponent, role_of, tensors_in_sequence

#: What the transform has made of each tensor that it was given.
Wrapped = Mapping[Value, Value]
Maker = Callable[[Wrapped], Value]


class Variant(NamedTuple):
    """Which of the parameters that have defaults are passed."""

    #: The names of optional tensors and numbers.
    optionals: tuple[str, ...] = ()
    #: Flags and strings, each with an unknown value, and exponents.
    options: bool = False
    #: With these values for its constructor's options, a module is built anew and stays in training mode.
    settings: tuple[tuple[str, bool | str], ...] | None = None


@dataclass
class Arguments:
    vm: Machine
    variant: Variant
    #: With no tensor in sight, the floats are what a transform would be given.
    takes_floats: bool = False
    #: A parameter of which nothing is known is data. That of a constructor is mostly a size.
    guesses: bool = True
    data: list[Value] = field(default_factory=list)
    #: Indices and masks.
    integers: list[Value] = field(default_factory=list)
    #: All that could be passed.
    offered: Variant = field(default_factory=Variant)
    #: The names of the constructor's options, by the values that stand for them.
    opened: dict[Hashable, str] = field(default_factory=dict)

    def call_of(self, callee: Value, depth: int = 0) -> Callable[[Wrapped], Call]:
        function, parameters = signature(self.vm, callee)
        if function is None:
            only = self._tensor(Role.PRESUMED)
            return lambda wrapped: Call([only(wrapped)], is_assumed=True)
        positional: list[Maker] = []
        keywords: dict[str, Maker] = {}
        for parameter in parameters:
            is_first = parameter is parameters[0]
            if parameter.kind == "*":
                positional += [self._tensor(Role.PRESUMED)] if is_first and not depth else []
            elif parameter.kind != "**" and (maker := self._maker(function, parameter, is_first, depth)):
                if parameter.kind == "positional" and parameter is parameters[len(positional)]:
                    positional.append(maker)
                else:
                    keywords[parameter.name] = maker
        return lambda wrapped: Call(
            [each(wrapped) for each in positional],
            {name: each(wrapped) for name, each in keywords.items()},
            is_assumed=True,
        )

    def instance_of(self, cls: Class, depth: int = 1) -> Maker:
        """A value, such as a rotation, is made from data inside the transform. A layer is built before it."""
        known = len(self.data)
        if not is_called(self.vm, cls) and signature(self.vm, cls)[0]:
            call = self.call_of(cls, depth)
            if len(self.data) > known:
                return lambda wrapped: self.vm.call(cls, call(wrapped))
        instance = built(self.vm, cls, self._options_of(cls) if depth == 1 else {})
        if is_module(instance) and self.variant.settings is None:  # Its owner may have called `eval()`, or run it.
            forget_modes(self.vm, instance)
        return lambda _: instance

    def _options_of(self, cls: Class) -> dict[str, Value]:
        function, parameters = signature(self.vm, cls)
        opened = {each.name: self._opened(function, each) for each in parameters if function}
        self.opened.update({value: name for name, value in opened.items() if value})
        values = opened | {name: Const(value) for name, value in self.variant.settings or () if name in opened}
        return {name: value for name, value in values.items() if value}

    def _opened(self, function: Function, parameter: ir.Parameter) -> Value | None:
        """Return an unknown value for a flag or a string, and a root for an exponent, in the variant for those."""
        default = function.defaults.get(parameter.name)
        written = default.value if isinstance(default, Const) else None
        if isinstance(written, float) and is_exponent(function, parameter):
            value: Value = Const(0.5)
        elif default and role_of(function, parameter, is_first=False) is Role.OPTION:
            value = Plain("bool" if isinstance(written, bool) else "str", why=Why.CALLER)
        else:
            return None
        self.offered = self.offered._replace(options=True)
        return value if self.variant.options else None

    def _maker(self, function: Function, parameter: ir.Parameter, is_first: bool, depth: int) -> Maker | None:
        role = role_of(function, parameter, is_first=is_first)
        names = annotation_names(parameter.annotation) if parameter.annotation else []
        default = function.defaults.get(parameter.name)
        if not depth and (option := self._opened(function, parameter)):
            return _always(option)
        if default:
            if role in (Role.OTHER, Role.OPTION) or (role is Role.NUMBER and not is_none(default)):
                return None
            self.offered = self.offered._replace(optionals=(*self.offered.optionals, parameter.name))
            if parameter.name not in self.variant.optionals:
                return None
        if role is Role.NUMBER and self.takes_floats and (names == ["float"] or (is_first and not names)):
            return self._tensor(Role.PRESUMED)
        if role is Role.NUMBER and (names or default):
            return _always(Plain("int" if "int" in names else "float" if names else "number", why=Why.CALLER))
        if role is Role.SEVERAL:
            items = [self._tensor(Role.DATA) for _ in range(tensors_in_sequence(parameter))]
            kind = "tuple" if names[0].lower() == "tuple" else "list"
            return lambda wrapped: self.vm.seq(kind, [each(wrapped) for each in items])
        cls = self._own_class(function, names) if role in (Role.OTHER, Role.PRESUMED) and depth < 2 else None
        if cls:
            return self.instance_of(cls, depth + 1)
        if role in (Role.OTHER, Role.NUMBER, Role.OPTION) or (role is Role.GUESSED and (depth or not self.guesses)):
            return _always(argument_for(self.vm, function, parameter, builds=False, takes_floats=False))
        return self._tensor(role)

    def _own_class(self, function: Function, names: list[str]) -> Class | None:
        cls = function.closure.lookup(names[0]) if len(names) == 1 else None
        is_own = isinstance(cls, Class) and cls.code and self.vm.is_own(cls.code.at)
        return cls if is_own and isinstance(cls, Class) and signature(self.vm, cls)[0] else None

    def _tensor(self, role: Role) -> Maker:
        vm = self.vm
        if role in (Role.PRESUMED, Role.GUESSED):
            tensor = Tensor(vm.new_store(), [], presumed=Presumption())
        else:
            tensor = fresh(vm, dtype="int" if role is Role.INDEX else None)
        (self.integers if role in (Role.INDEX, Role.MASK) else self.data).append(tensor)
        return lambda wrapped: wrapped.get(tensor, tensor)


def _always(value: Value) -> Maker:
    return lambda _: value


def is_called(vm: Machine, cls: Class) -> bool:
    """Say whether its instances are called. A module without a `forward` is only a holder of tensors."""
    is_stock_layer = any(name.startswith("torch.nn.") and name != "torch.nn.Module" for name in cls.ancestry)
    owners = (each.members for each in cls.mro if each.members)
    return is_stock_layer or any(members.lookup(name) for members in owners for name in ("forward", "__call__"))
