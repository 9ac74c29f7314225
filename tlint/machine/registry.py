"""The models of functions and classes that are not read from source, by dotted name."""

from __future__ import annotations

import builtins
import math
import re
from collections.abc import Callable
from functools import cache, partial

from tlint.torch_facts.tables import stock_layer
from tlint.values.kinds import FALSE, Call, Const, External, Unknown, Value
from tlint.values.paths import Why
from tlint.values.trees import another
from tlint.vocabulary.transform_table import TRANSFORMS, Calling, TransformRow

from .machine import Machine

Model = Callable[[Machine, Call], Value]
TransformModel = Callable[[TransformRow, Machine, Call], Value]

MODELS: dict[str, Model] = {}
#: For a prefix, what finds the model of a name that `MODELS` lacks.
_FAMILIES: dict[str, Callable[[str], Model | None]] = {}
#: The classes whose every attribute is modelled, with their bases.
CLOSED_CLASSES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol", "enum.Enum"), ()),
    **dict.fromkeys(
        ("builtins.list", "builtins.tuple", "builtins.dict", "types.SimpleNamespace", "threading.local"), ()
    ),
    **dict.fromkeys(("collections.OrderedDict", "collections.defaultdict", "typing.TypedDict"), ("builtins.dict",)),
    **dict.fromkeys(("enum.IntEnum", "enum.StrEnum", "enum.Flag", "enum.IntFlag"), ("enum.Enum",)),
    "typing.NamedTuple": ("builtins.tuple",),
}
_CONSTANTS: dict[str, Value] = {
    **{
        f"{module}.{name}": Const(getattr(math, name))
        for module in ("math", "numpy", "torch")
        for name in ("pi", "e", "inf")
    },
    **{name: Unknown("a setting", why=Why.SETTING) for name in ("os.environ", "sys.argv")},
    "typing.TYPE_CHECKING": FALSE,
    "numpy.newaxis": Const(None),
}
#: Other paths to the same things.
_ALIASES = (
    (re.compile(r"^torch\.nn\.(?:modules\.[a-z_]+|modules|parameter|parallel)\.(_?[A-Z])"), r"torch.nn.\1"),
    (re.compile(r"^torch\.(distributions|autograd|optim)\.[a-z_]+\.([A-Z]|once_differentiable)"), r"torch.\1.\2"),
    (
        re.compile(r"^(?:torch\._functorch\.\w+|functorch\.experimental|functorch)\.(?!experimental$|compile|dim)"),
        "torch.func.",
    ),
    (re.compile(r"^torch\.(?:_tensor|tensor)\.Tensor"), "torch.Tensor"),
    (re.compile(r"^typing_extensions\."), "typing."),
    (re.compile(r"^attrs\."), "attr."),
)


def model(prefix: str, names: str) -> Callable[[Model], Model]:
    """Register a function as the model of each of the names, which are separated by spaces."""

    def register(function: Model) -> Model:
        MODELS.update({f"{prefix}.{name}": function for name in names.split()})
        return function

    return register


def transform_model(calling: Calling) -> Callable[[TransformModel], TransformModel]:
    """Register a function as the model of every transform that is called in this way."""

    def register(function: TransformModel) -> TransformModel:
        for row in TRANSFORMS.values():
            if row.calling is calling:
                MODELS.update({_canonical(path): partial(function, row) for path in row.all_paths})
        return function

    return register


def returns(prefix: str, names: str, value: Value) -> None:
    model(prefix, names)(lambda vm, call: another(value))


def family(*prefixes: str) -> Callable[[Callable[[str], Model | None]], Callable[[str], Model | None]]:
    def register(find: Callable[[str], Model | None]) -> Callable[[str], Model | None]:
        _FAMILIES.update(dict.fromkeys(prefixes, find))
        return find

    return register


@cache
def find_model(name: str) -> Model | None:
    if name in MODELS:
        return MODELS[name]
    prefix = name
    while prefix := prefix.rpartition(".")[0]:
        if prefix in _FAMILIES and (found := _FAMILIES[prefix](name)):
            return found
    return None


def is_modelled(name: str) -> bool:
    return name in MODELS or (name.startswith(("torch.", "math.")) and find_model(name) is not None)


def _canonical(name: str) -> str:
    for pattern, replacement in _ALIASES:
        name = pattern.sub(replacement, name)
    return name


@cache
def external(name: str) -> Value:
    name = _canonical(name)
    return _CONSTANTS.get(name) or External(name)


@cache
def builtin(name: str) -> Value | None:
    if name in ("Ellipsis", "__debug__"):
        return Const(... if name == "Ellipsis" else True)
    return external(f"builtins.{name}") if hasattr(builtins, name) else None


def modelled_bases(name: str) -> tuple[tuple[str, ...], bool]:
    """Return a modelled class's bases, and whether it may have attributes that are not modelled."""
    if name in CLOSED_CLASSES:
        return CLOSED_CLASSES[name], False
    package, _, member = name.rpartition(".")
    if member in ("Mapping", "MutableMapping") and package in ("typing", "collections.abc"):
        return (() if name == "collections.abc.Mapping" else ("collections.abc.Mapping",)), True
    if package == "torch.nn":
        layer = stock_layer(member)
        mixins = ("LazyModuleMixin",) if layer and "lazy" in layer.flags else ()
        return tuple(f"torch.nn.{base}" for base in (*mixins, *(layer.bases if layer else ()), "Module")), True
    if package == "torch.distributions" and member not in ("Distribution", "Transform"):
        return (f"{package}.{'Transform' if member.endswith('Transform') else 'Distribution'}",), True
    return (("torch.optim.Optimizer",) if package == "torch.optim" and member != "Optimizer" else ()), True
