"""The builtins that ask about types and attributes, and that make descriptors."""

from __future__ import annotations

import builtins

from tlint.machine.instances import blank_instance
from tlint.machine.machine import Machine
from tlint.machine.registry import is_modelled, model, returns
from tlint.tensors.module_tree import forget_modes, is_module
from tlint.tensors.traced_sizes import is_proxy
from tlint.values.kinds import (
    NONE,
    REST,
    Builtin,
    Call,
    Class,
    Const,
    Descriptor,
    Dict,
    External,
    Function,
    Instance,
    Manager,
    Method,
    Plain,
    Seq,
    Slice,
    Super,
    Union,
    Unknown,
    Value,
    as_flag,
    as_str,
    from_fact,
    is_none,
    options,
    unwrapped,
)
from tlint.values.paths import Arm
from tlint.values.signals import Raised
from tlint.values.tensors import UNINITIALIZED, Tensor
from tlint.vocabulary.transforms import Fact

from .comparison import agreed, any_of, is_setting
from .dicts import key_of

_NUMBER = {"Number", "Complex", "Real"}
_SEQUENCE = {"Sequence", "Iterable", "Sized", "Collection", "Container"}
#: The last names of the classes that a value of each kind is an instance of.
_CLASS_NAMES = {
    "bool": {"bool", "int", "Integral", *_NUMBER},
    "int": {"int", "Integral", *_NUMBER},
    "float": {"float", *_NUMBER},
    "number": _NUMBER,
    "str": {"str", *_SEQUENCE},
    "list": {"list", "List", "MutableSequence", *_SEQUENCE},
    "tuple": {"tuple", "Tuple", *_SEQUENCE},
    "range": {"range", *_SEQUENCE},
    "set": {"set", "Set", *_SEQUENCE} - {"Sequence"},
    "iterator": {"Iterable", "Iterator"},
    "dict": {"dict", "Dict", "Mapping", "MutableMapping", *_SEQUENCE} - {"Sequence"},
    "tensor": {"Tensor", "Variable", "Iterable", "Sized"},
}
#: Those that it may be an instance of.
_POSSIBLE_NAMES = {
    "number": {"int", "float", "Integral"},
    "array": {"ndarray", "float", "int", "generic", "number", "floating", "integer", *_NUMBER, *_SEQUENCE},
    "tuple": {"Size"},
    "dict": {"OrderedDict", "defaultdict", "ChainMap"},
    "list": {"deque"},
    "set": {"frozenset", "KeysView", "ItemsView"},
    "iterator": {"Generator", "GeneratorType", "map", "zip"},
    "tensor": {"FloatTensor", "LongTensor", "DoubleTensor", "BoolTensor"},
}
_PROTOCOLS = {"Iterable": "__iter__", "Iterator": "__next__", "Sized": "__len__", "Container": "__contains__"}
_KNOWN_PACKAGES = ("builtins", "typing", "types", "collections", "numbers", "functools", "torch", "numpy")


def kind_of(value: Value) -> str:
    if isinstance(value, Plain | Seq):
        return value.kind
    return type(value.value).__name__ if isinstance(value, Const) else type(value).__name__.lower()


def instance_test(vm: Machine, value: Value, classes: Value, depth: int = 3) -> Fact:
    if isinstance(classes, Seq):
        parts = dict.fromkeys(classes.items.all)
        return any_of(instance_test(vm, value, each, depth - 1) for each in parts) if depth else None
    if is_none(classes):
        return None if isinstance(value, Unknown | Union) else is_none(value)
    if isinstance(value, Union):
        return agreed(instance_test(vm, each, classes) for each in value.options)
    if isinstance(value, Unknown) or not isinstance(classes, Class | External):
        return None
    if isinstance(value, Tensor) and value.presumed and value.presumed.is_container:
        return None
    if isinstance(value, Tensor) and is_proxy(vm, value) and classes.name.endswith((".Proxy", "torch.Tensor")):
        return classes.name.endswith(".Proxy")
    cls = value.cls if isinstance(value, Instance | Tensor) else None
    if cls and (classes in cls.mro or classes.name in cls.ancestry):
        return True
    if isinstance(classes, Class) and classes.members:
        is_structural = "typing.Protocol" in classes.ancestry
        return None if is_structural or (isinstance(value, Tensor) and value.presumed) else False
    package, name = classes.name.partition(".")[0], classes.name.rpartition(".")[2]
    if package == "typing" and name in ("Union", "Optional", "Any"):
        return None
    if package not in _KNOWN_PACKAGES and not isinstance(value, Class | External):
        return False  # Another library's `Tensor` or `Number` is not ours.
    return _is_modelled_instance(vm, value, name)


def _is_modelled_instance(vm: Machine, value: Value, name: str) -> Fact:
    if name == "Callable":
        return _is_callable(vm, value)
    if name in ("object", "Hashable"):
        return name == "object" or None
    if isinstance(value, Instance):
        bases = [each.rpartition(".")[2] for each in value.cls.ancestry if not each.startswith("torch.")]
        if name in bases or any(name in _CLASS_NAMES.get(each, ()) for each in bases):
            return True
        if name in _PROTOCOLS and vm.member(value.cls, _PROTOCOLS[name]):
            return True
        if name.endswith(("Error", "Exception")) and any(each.endswith(("Error", "Exception")) for each in bases):
            return None
    if isinstance(value, Tensor) and name in ("Parameter", "UninitializedParameter", "UninitializedBuffer"):
        is_cold = as_flag(value.state.get(UNINITIALIZED))
        return (value.role == "parameter" if value.certain else None) if name == "Parameter" else is_cold
    if isinstance(value, Class | External):
        is_class = isinstance(value, Class) or value.name.rpartition(".")[2][:1].isupper()
        if name in ("EnumMeta", "EnumType"):
            return isinstance(value, Class) and "enum.Enum" in value.ancestry
        if name == "type":
            return is_class or isinstance(getattr(builtins, value.name.removeprefix("builtins."), None), type)
        is_unsure = is_setting(value) if name in _CLASS_NAMES else name in ("dtype", "FunctionType") and not is_class
        return None if is_unsure else False
    kind = kind_of(unwrapped(value))
    if isinstance(value, Builtin) and name == "Module" and value.wrapped:
        return _is_modelled_instance(vm, value.wrapped, name) or None
    if name in (kind, {"function": "FunctionType", "method": "MethodType"}.get(kind)):
        return True
    if isinstance(value, Builtin) and name == value.name:
        return True
    return True if name in _CLASS_NAMES.get(kind, ()) else None if name in _POSSIBLE_NAMES.get(kind, ()) else False


def _is_callable(vm: Machine, value: Value) -> Fact:
    if isinstance(value, Instance):
        return True if vm.member(value.cls, "__call__") else None if value.cls.is_open else False
    if isinstance(value, Unknown | External):
        return (isinstance(value, External) and is_modelled(value.name)) or None
    return isinstance(value, Function | Method | Builtin | Class | Manager)


@model("builtins", "isinstance")
@model("torch.jit", "isinstance")
def _isinstance(vm: Machine, call: Call) -> Value:
    value, classes = call.at(0), call.at(1)
    return from_fact(instance_test(vm, value, classes), value, classes, true_on=Arm((value, key_of(classes)), True))


@model("torch", "is_tensor")
def _is_tensor(vm: Machine, call: Call) -> Value:
    return from_fact(instance_test(vm, call.at(0), External("torch.Tensor")))


@model("builtins", "issubclass")
def _issubclass(vm: Machine, call: Call) -> Value:
    cls = vm.as_class(call.at(0))
    return from_fact(instance_test(vm, Instance(cls, vm.new_store()), call.at(1)) if cls else None)


@model("builtins", "callable")
def _callable(vm: Machine, call: Call) -> Value:
    return from_fact(agreed(_is_callable(vm, each) for each in options(call.at(0))))


@model("builtins", "type")
def _type(vm: Machine, call: Call) -> Value:
    value = call.at(0)
    if isinstance(value, Union):
        return vm.join(_type(vm, Call([each])) for each in value.options)
    if isinstance(value, Instance | Tensor) and value.cls:
        return value.cls
    if isinstance(value, Tensor):
        return External("torch.nn.Parameter" if value.role == "parameter" else "torch.Tensor")
    if isinstance(value, Const | Seq | Dict | Plain) and kind_of(value) not in ("number", "array") and not call.get(1):
        return External(f"builtins.{kind_of(value)}")
    return Unknown("a type")


@model("builtins", "getattr hasattr")
def _getattr(vm: Machine, call: Call) -> Value:
    owners, names = options(call.at(0)), options(call.at(1))
    if call.member == "hasattr":
        return from_fact(agreed(_has(vm, owner, as_str(name)) for owner in owners for name in names), call.at(0))
    default = call.get(2)
    owners = tuple(each for each in owners if default or not is_none(each))
    return vm.join(_attribute_or(vm, owner, as_str(name), default) for owner in owners for name in names)


def _probe(vm: Machine, owner: Value, name: str) -> Value | None:
    try:
        return vm.find_attribute(owner, name)
    except Raised:
        return None


def _may_be_unset(vm: Machine, owner: Value, name: str) -> bool:
    return isinstance(owner, Instance | Function) and vm.unsure.holds(owner.attributes, name)


def _has(vm: Machine, owner: Value, name: str | None) -> Fact:
    if name is None or (isinstance(owner, Tensor) and owner.presumed) or _may_be_unset(vm, owner, name):
        return None
    found = _probe(vm, owner, name)
    if found is None or (isinstance(owner, Instance) and name in owner.attributes):
        return found is not None
    if isinstance(owner, Const | Seq | Dict):
        return name != "numel" or None  # A tuple has it if it is a `torch.Size`.
    is_guess = isinstance(found, Unknown) or (isinstance(found, External) and not is_modelled(found.name))
    return None if is_guess or found is owner else True


def _attribute_or(vm: Machine, owner: Value, name: str | None, default: Value | None) -> Value:
    if name is None and isinstance(owner, External) and owner.name == "torch.optim":
        return External("torch.optim.SGD")  # Whichever a setting names, they all do the same for the rules.
    if name is None:
        return Unknown("an attribute with a computed name")
    if default is None:
        if found := vm.find_attribute(owner, name):
            return found
        vm.fail("AttributeError")
        return Unknown(f"`.{name}`")
    if isinstance(owner, Tensor) and owner.presumed:
        return Unknown(f"`.{name}`")
    found = _probe(vm, owner, name) or default
    return vm.join([found, default]) if _may_be_unset(vm, owner, name) else found


@model("builtins", "setattr")
@model("builtins.object", "__setattr__")
def _setattr(vm: Machine, call: Call) -> Value:
    owner, name = call.at(0), as_str(call.at(1))
    if name and call.member == "__setattr__" and isinstance(owner, Instance):
        vm.write(owner.attributes, name, call.at(2))
    elif name:
        vm.set_attribute(owner, name, call.at(2))
    elif is_module(owner) and not vm.initialising:
        forget_modes(vm, owner)  # Any of its layers may have been replaced.
    elif isinstance(owner, Instance) and not owner.cls.is_open:
        vm.write(owner.attributes, REST, Unknown("an attribute with a computed name"))
    return NONE


@model("builtins.object", "__getattribute__")
def _own_attribute(vm: Machine, call: Call) -> Value:
    owner, name = call.at(0), as_str(call.at(1))
    found = owner.attributes.get(name) if isinstance(owner, Instance) else None
    return found or Unknown(f"`.{name}`")


@model("builtins", "delattr")
def _delattr(vm: Machine, call: Call) -> Value:
    if isinstance(owner := call.at(0), Instance):
        vm.heap.write(owner.attributes, as_str(call.at(1)), None)
    return NONE


@model("builtins", "vars")
def _vars(vm: Machine, call: Call) -> Value:
    return vm.attribute(call.at(0), "__dict__")


@model("builtins", "globals")
def _globals(vm: Machine, call: Call) -> Value:
    names, module = vm.mapping({REST: Unknown("a global name")}), vm.frame.module

    def look_up(name: str) -> None:
        if value := module.lookup(name):
            names.state[name] = value

    names.on_miss = look_up
    return names


@model("builtins", "locals")
def _locals(vm: Machine, call: Call) -> Value:
    return vm.mapping(vm.frame.variables) if vm.frame.code else Unknown("`locals()`")


@model("builtins", "super")
def _super(vm: Machine, call: Call) -> Value:
    cls, receiver, frame = call.get(0), call.get(1), vm.frame
    while not cls and frame.parent:
        cls, receiver, frame = frame.parent.cls, frame.receiver, frame.parent
    return Super(cls, receiver) if isinstance(cls, Class) and receiver else Unknown("`super()`")


@model("builtins", "staticmethod classmethod property")
@model("functools", "cached_property")
def _descriptor(vm: Machine, call: Call) -> Value:
    return Descriptor(call.member, call.at(0, "fget"), call.get(1, "fset"))


@model("torch.distributions.utils", "lazy_property")
def _lazy_property(vm: Machine, call: Call) -> Value:
    def compute(given: Call) -> Value:
        with vm.setting(grad_enabled=True):
            return vm.call(call.at(0), given)

    return Descriptor("cached_property", Builtin(call.member, compute, call.at(0)), None)


@model("builtins", "slice")
def _slice(vm: Machine, call: Call) -> Value:
    bounds = [NONE, *call.positional] if len(call.positional) == 1 else call.positional
    return Slice((*bounds, NONE, NONE, NONE)[:3])


@model("builtins.type", "__call__")
def _instantiate(vm: Machine, call: Call) -> Value:
    cls = call.at(0)
    if isinstance(cls, Class) and cls.members:
        return vm.instantiate(cls, call.with_positional(call.positional[1:]))
    return Unknown("an object")


@model("builtins", "object")
@model("builtins.object", "__new__")
def _new(vm: Machine, call: Call) -> Value:
    cls = vm.as_class(call.at(0, default=External("builtins.object")))
    return blank_instance(vm, cls) if cls else Unknown("an object")


returns("builtins.object", "__init__ __init_subclass__ __post_init__", NONE)
returns("builtins", "id hash", Plain("int"))
