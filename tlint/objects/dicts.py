"""Dictionaries."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from tlint.machine.machine import Machine
from tlint.machine.registry import model
from tlint.values.graph import PossibleAlias, guess
from tlint.values.join import ONE_OF_MANY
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
    Method,
    Plain,
    Seq,
    Union,
    Unknown,
    Value,
    as_str,
    is_none,
    picked,
    unwrapped,
    why_of,
)
from tlint.values.paths import Why
from tlint.values.signals import Raised
from tlint.values.tensors import Tensor
from tlint.values.trees import node_of, tensors_in

#: Stands for each unknown key, so that a value stored under it is found under it again.
SOME_KEY = Plain("str")
_DEEPEST_KEY, _LONGEST_KEY = 3, 16
#: The join of a longer table of names is costly, and tells nothing.
_MOST_NAMES = 50
_MIXINS = ("builtins.str", "builtins.int", "enum.IntEnum", "enum.StrEnum")


def mixed_in_value(value: Instance) -> Value | None:
    """Return the string or the number that a member of an enumeration also is."""
    ancestry = value.cls.ancestry
    return value.attributes.get("value") if "enum.Enum" in ancestry and not ancestry.isdisjoint(_MIXINS) else None


def key_of(value: Value, depth: int = _DEEPEST_KEY) -> Hashable:
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Seq) and value.items.rest is None and depth and len(value.items.known) <= _LONGEST_KEY:
        return tuple(key_of(each, depth - 1) for each in value.items.known)
    if isinstance(value, External) or (isinstance(value, Class) and not value.members and not value.fields):
        return frozenset([value.name])
    return REST if value is SOME_KEY or isinstance(value, Unknown | Union) else value


def is_known_key(key: Hashable) -> bool:
    if isinstance(key, tuple):
        return all(map(is_known_key, key))
    if isinstance(key, Instance):  # It may be equal to another object.
        return not key.payload and not mixed_in_value(key)
    return key is not REST and not isinstance(key, Plain | Seq | Method)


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
        return picked(vm.join(values), key.why) if values else None, all(is_sure for _, is_sure in found)
    slot = key_of(key)
    if source.on_miss and isinstance(slot, str) and slot not in source.state:
        source.on_miss(slot)
    if slot in source.state and (slot is not REST or key is SOME_KEY):
        return source.state[slot], not vm.unsure.holds(source.state, slot)
    candidates = [value for other, value in source.state.items() if not (is_known_key(slot) and is_known_key(other))]
    # A table lists what a setting may be for any use, so one entry that does not suit this use is no fault.
    why = Why.UNFOLLOWED if why_of(key) is Why.SETTING else why_of(key)
    if None not in (names := set(map(as_str, candidates))) and len(names) > _MOST_NAMES:
        return Unknown(ONE_OF_MANY), False
    return picked(vm.join(candidates), why) if candidates else None, False


def _entry_of_many(vm: Machine, rest: Tensor, key: Const) -> Value:
    """One tensor stands for the entries that are not known, but each key has memory of its own."""
    return vm.parts.setdefault((rest, (key.value,)), replace(rest, overwrites=PossibleAlias(rest.overwrites)))


def read(vm: Machine, source: Dict, key: Value) -> Value:
    found, _ = lookup(vm, source, key)
    if found is None and source.factory:
        put(vm, source, key, found := vm.invoke(source.factory))
    if found is None and vm.catching:
        raise Raised("KeyError")
    if found is None:
        vm.fail("KeyError")
    if isinstance(found, Tensor) and found is source.state.get(REST) and isinstance(key, Const):
        return _entry_of_many(vm, found, key)
    return found or Unknown("an entry that is not there")


def _entries(vm: Machine, source: Dict, part: str) -> Items:
    def entry(key: Hashable) -> Value:
        if part == "values":
            return source.state[key]
        return _key_value(vm, key) if part == "keys" else vm.pair(_key_value(vm, key), source.state[key])

    known = tuple(entry(key) for key in list(source.state) if key is not REST)
    if REST in source.state:
        return Items(known, entry(REST))
    computed = [key for key in source.state if isinstance(key, Plain)]  # A loop may have made many of them.
    return Items(known, entry(computed[-1]) if computed else None)


def size(vm: Machine, source: Dict) -> int | None:
    is_exact = all(is_known_key(key) and not vm.unsure.holds(source.state, key) for key in source.state)
    return len(source.state) if is_exact else None


def remove(vm: Machine, target: Dict, key: Value) -> None:
    if is_known_key(slot := key_of(key)):
        vm.heap.write(target.state, slot, None)
        return
    for each in target.state:
        vm.unsure.mark(target.state, each)


def keys(vm: Machine, source: Dict) -> Items:
    return _entries(vm, source, "keys")


def update(vm: Machine, target: Dict, source: Value) -> None:
    if isinstance(source, Union):
        vm.each(source.options, lambda each: None if is_none(each) else update(vm, target, each))
        return
    if isinstance(source, Instance) and not source.payload and (method := vm.member(source.cls, "items", source)):
        source = vm.invoke(method)
    source = unwrapped(source)
    if isinstance(source, Dict):
        for key, value in list(source.state.items()):
            is_unsure, old = vm.unsure.holds(source.state, key), target.state.get(key)
            put(vm, target, _key_value(vm, key), vm.join([old, value]) if is_unsure and old else value)
            if is_unsure and not old and key in target.state:
                vm.unsure.mark(target.state, key)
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
@model("collections", "OrderedDict defaultdict ChainMap")
@model("weakref", "WeakKeyDictionary WeakValueDictionary")
@model("types", "MappingProxyType")
def _dict(vm: Machine, call: Call) -> Value:
    result, sources = vm.mapping({}), call.positional
    if call.member == "defaultdict":
        result.factory, sources = call.get(0), sources[1:]
    elif call.member == "copy":
        result.factory = _receiver(vm, call).factory
    _update(vm, call.with_positional([result, *(sources[::-1] if call.member == "ChainMap" else sources)]))
    return result


@model("builtins.dict", "fromkeys")
def _from_keys(vm: Machine, call: Call) -> Value:
    result, names = vm.mapping({}), vm.iterate(call.at(0))
    for key in names.all:
        put(vm, result, SOME_KEY if key is names.rest else key, call.at(1))
    return result


@model("builtins.dict", "keys values items")
def _view(vm: Machine, call: Call) -> Value:
    return vm.seq("list" if call.member == "values" else "set", _entries(vm, _receiver(vm, call), call.member))


@model("builtins.dict", "get pop setdefault")
def _get(vm: Machine, call: Call) -> Value:
    source, key = _receiver(vm, call), call.at(1)
    found, is_sure = lookup(vm, source, key)
    if call.member == "pop" and found:
        remove(vm, source, key)
    elif call.member == "pop" and not call.get(2):
        vm.fail("KeyError")
        return Unknown("an entry that is not there")
    if found and (is_sure or (call.member == "pop" and not call.get(2))):
        return found
    result = vm.join([found, call.at(2)]) if found else call.at(2)
    if found and isinstance(key, Plain) and key.kind == "str" and call.member == "get" and tensors_in(found):
        return Unknown("an entry with a computed name", guess(node_of(found)))  # It may well be none of those in sight.
    if call.member == "setdefault":
        put(vm, source, key, result)
    return result


@model("builtins.dict", "popitem")
def _pop_item(vm: Machine, call: Call) -> Value:
    source = _receiver(vm, call)
    items = _entries(vm, source, "items")
    is_last = len(call.values) == 1 and items.known and size(vm, source) is not None
    item = items.known[-1] if is_last else vm.join(items.all)
    remove(vm, source, vm.item(item, Const(0)) if is_last else SOME_KEY)
    return item


@model("builtins.dict", "clear")
def _clear(vm: Machine, call: Call) -> Value:
    state = _receiver(vm, call).state
    for key in list(state):
        vm.heap.write(state, key, None)
    return NONE


@model("builtins.dict", "__getitem__")
def _read(vm: Machine, call: Call) -> Value:
    owner, source, key = call.at(0), _receiver(vm, call), call.at(1)
    missing = vm.member(owner.cls, "__missing__", owner) if isinstance(owner, Instance) else None
    return vm.invoke(missing, key) if missing and not lookup(vm, source, key)[0] else read(vm, source, key)


@model("builtins.dict", "__setitem__")
def _put(vm: Machine, call: Call) -> Value:
    put(vm, _receiver(vm, call), call.at(1), call.at(2))
    return NONE


@model("builtins.dict", "__contains__")
def _contains(vm: Machine, call: Call) -> Value:
    return vm.binary("in", call.at(1), _receiver(vm, call))


@model("collections.abc.Mapping", "keys values items")
def _derived_view(vm: Machine, call: Call) -> Value:
    def entry(key: Value) -> Value:
        if call.member == "keys":
            return key
        value = vm.item(call.at(0), key)
        return value if call.member == "values" else vm.pair(key, value)

    keys = vm.iterate(call.at(0))
    return vm.seq("list", map(entry, keys.known), keys.rest and entry(keys.rest))
