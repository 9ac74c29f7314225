"""Whether a tensor is floating, integer or boolean. Only the first has a gradient, and only the last is a mask."""

from __future__ import annotations

from collections.abc import Iterable

from tlint.values.kinds import Const, External, Plain, Value
from tlint.values.tensors import Tensor
from tlint.values.trees import leaves

_PREFIXES = {
    "bool": ("bool",),
    "int": ("int", "uint", "long", "short", "byte", "char"),
    "float": ("float", "double", "half", "bfloat", "complex", "cfloat", "cdouble"),
}


def named(name: str) -> str | None:
    """Return the kind of `float32`, `LongTensor`, ..."""
    return next((kind for kind, prefixes in _PREFIXES.items() if name.lower().startswith(prefixes)), None)


def requested(value: Value) -> str | None:
    """Return the kind that a `dtype` argument asks for."""
    if isinstance(value, External):
        return named(value.name.rpartition(".")[2])
    return value.dtype if isinstance(value, Tensor) else value.hint if isinstance(value, Plain) else None


def promoted(values: Iterable[Value]) -> str | None:
    kinds = {_kind(leaf) for value in values for leaf in leaves(value)} - {"NoneType", "str"}
    if kinds & {"float", "complex"}:
        return "float"
    return None if not kinds or kinds - {"int", "bool"} else "int" if "int" in kinds else "bool"


def _kind(value: Value) -> str | None:
    if isinstance(value, Const):
        return type(value.value).__name__
    return value.dtype if isinstance(value, Tensor) else value.kind if isinstance(value, Plain) else None
