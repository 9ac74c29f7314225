"""Dictionaries."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from tlint.values.kinds import (
    NONE,
    REST,
    Call,
    Class,
    Const,
    Dict,
    External,
    Instance,
    Items,
    Plain,
    Seq,
    Union,
    Unknown,
    Value,
    unwrapped,
)
from tlint.values.signals import Raised
from tlint.values.tensors import Tensor

from .registry import model

if TYPE_CHECKING:
    from tlint.interpreter.machine import Machine

#: Stands for each unknown key, so that a value stored under it is found under it again.
SOME_KEY = Plain("str")


def key_of(value: Value) -> Hashable:
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Seq) and value.items.rest is None:
        return tuple(map(key_of, value.items.known))
    if isinstance(value, External) or (isinstance(value, Class) and not value.members and not value.fields):
        return frozenset([value.name])
    return REST if value is SOME_KEY or isinstance(value, Unknown | Union) else value


def is_known_key(key: Hashable) -> bool:
    if isinstance(key, tuple):
        return all(map(is_known_key, key))
    return key is not REST and not isinstance(key, Plain | Seq)


def _key_value(vm: Machine, key: Hashable) -> Value:
    if isinstance(key, tuple):
        return vm.seq("tuple", (_key_value(vm, part) for part in key))
    if isinstance(key, frozenset):
        return External(*key)
    return key if isinstance(key, Value) else SOME_KEY if key is REST else Const(key)


def put(vm: Machine, target: Dict, key: Value, value: Value) -> None:
    slot = key_of(key)
    old = target.state.get(REST) if slot is REST else None
    vm.write(target.state, slot, vm.join([old, value]) if old else value, value)


def lookup(vm: Machine, source: Dict, key: Value) -> tuple[Value | None, bool]:
    """Return what may be stored under the key, and whether it is sure to be there."""
    if isinstance(key, Union):
        found = [lookup(vm, source, each) for each in key.options]
        values = [value for value, _ in found if value]
        return vm.join(values) if values else None, all(is_sure for _, is_sure in found)
    slot = key_of(key)
    if source.on_miss and isinstance(slot, str) and slot not in source.state:
        source.on_miss(slot)
    if slot in source.state and (slot is not REST or key is SOME_KEY):
        return source.state[slot], True
    candidates = [value for other, value in source.state.items() if not (is_known_key(slot) and is_known_key(other))]
    return vm.join(candidates) if candidates else None, False


def read(vm: Machine, source: Dict, key: Value) -> Value:
    found, _ = lookup(vm, source, key)
    if found is None and source.factory:
        put(vm, source, key, found := vm.invoke(source.factory))
    if found is None and vm.catching:
        raise Raised
    return found or Unknown("an entry that is not there")


def _entries(vm: Machine, source: Dict, part: str) -> Items:
    def entry(key: Hashable) -> Value:
        if part == "values":
            return source.state[key]
        return _key_value(vm, key) if part == "keys" else vm.pair(_key_value(vm, key), source.state[key])

    known = tuple(entry(key) for key in list(source.state) if key is not REST)
    return Items(known, entry(REST) if REST in source.state else None)


def keys(vm: Machine, source: Dict) -> Items:
    return _entries(vm, source, "keys")


def update(vm: Machine, target: Dict, source: Value) -> None:
    if isinstance(source, Instance) and not source.payload and (method := vm.member(source.cls, "items", source)):
        source = vm.invoke(method)
    source = unwrapped(source)
    if isinstance(source, Dict):
        for key, value in list(source.state.items()):
            put(vm, target, _key_value(vm, key), value)
    elif isinstance(source, Tensor | Unknown):
        put(vm, target, SOME_KEY, vm.item(source, SOME_KEY))
    else:
        pairs = vm.iterate(source)
        for pair in pairs.all:
            key = SOME_KEY if pair is pairs.rest else vm.item(pair, Const(0))
            put(vm, target, key, vm.item(pair, Const(1)))


def _receiver(vm: Machine, call: Call) -> Dict:
    receiver = unwrapped(call.at(0))
    return receiver if isinstance(receiver, Dict) else vm.mapping({REST: Unknown("an entry")})


@model("builtins.dict", "update __init__")
def _update(vm: Machine, call: Call) -> Value:
    target = _receiver(vm, call)
    for source in call.positional[1:]:
        update(vm, target, source)
    for name, value in call.keywords.items():
        put(vm, target, Const(name), value)
    if call.more_keywords:
        put(vm, target, SOME_KEY, call.more_keywords)
    return NONE


@model("builtins", "dict")
@model("builtins.dict", "copy")
@model("collections", "OrderedDict defaultdict")
@model("weakref", "WeakKeyDictionary WeakValueDictionary")
@model("types", "MappingProxyType")
def _dict(vm: Machine, call: Call) -> Value:
    result, sources = vm.mapping({}), call.positional
    if call.member == "defaultdict":
        result.factory, sources = call.get(0), sources[1:]
    _update(vm, call.with_positional([result, *sources]))
    return result


@model("builtins.dict", "fromkeys")
def _from_keys(vm: Machine, call: Call) -> Value:
    result, names = vm.mapping({}), vm.iterate(call.at(0))
    for key in names.all:
        put(vm, result, SOME_KEY if key is names.rest else key, call.at(1))
    return result


@model("builtins.dict", "keys values items")
def _view(vm: Machine, call: Call) -> Value:
    return vm.seq("list", _entries(vm, _receiver(vm, call), call.member))


@model("builtins.dict", "get pop setdefault")
def _get(vm: Machine, call: Call) -> Value:
    source, key = _receiver(vm, call), call.at(1)
    found, is_sure = lookup(vm, source, key)
    if call.member == "pop" and key_of(key) is not REST:
        vm.heap.write(source.state, key_of(key), None)
    if found and (is_sure or (call.member == "pop" and not call.get(2))):
        return found
    result = vm.join([found, call.at(2)]) if found else call.at(2)
    if call.member == "setdefault":
        put(vm, source, key, result)
    return result


@model("builtins.dict", "clear")
def _clear(vm: Machine, call: Call) -> Value:
    state = _receiver(vm, call).state
    for key in list(state):
        vm.heap.write(state, key, None)
    return NONE


@model("builtins.dict", "__getitem__")
def _read(vm: Machine, call: Call) -> Value:
    return read(vm, _receiver(vm, call), call.at(1))


@model("builtins.dict", "__setitem__")
def _put(vm: Machine, call: Call) -> Value:
    put(vm, _receiver(vm, call), call.at(1), call.at(2))
    return NONE
