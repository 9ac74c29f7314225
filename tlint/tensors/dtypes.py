"""Whether a tensor is floating, integer or boolean. Only the first has a gradient, and only the last is a mask."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tlint.torch_facts.rows import Operator
from tlint.values.kinds import Call, Const, External, Plain, Unknown, Value, as_str, is_none
from tlint.values.tensors import Tensor
from tlint.values.trees import leaves, tensors_in

_PREFIXES = {
    "bool": ("bool",),
    "int": ("int", "uint", "long", "short", "byte", "char"),
    "float": ("float", "double", "half", "bfloat", "complex", "cfloat", "cdouble"),
}
#: They turn booleans into integers.
_COUNTS = frozenset({"sum", "cumsum", "prod", "cumprod", "nansum", "square"})
#: Their other arguments say which elements to move or to replace, and do not promote.
_REARRANGING = re.compile("masked_|index_|put|scatter|flip|roll|tril|triu|shift|shuffle|hardtanh")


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


def of_result(row: Operator, call: Call) -> str | None:
    subject = call.positional[:1]
    if subject and isinstance(subject[0], Tensor):
        first = subject[0].dtype
    else:
        first = promoted(subject) if tensors_in(*subject) else None
    if row.name in ("to", "type", "type_as", "view"):
        return _converted(first, [value for value in call.values if value is not call.at(0)], row.name)
    if (wanted := call.keywords.get("dtype")) and not is_none(wanted):
        return requested(wanted)
    if "rounding_mode" in call.keywords or (row.name == "bincount" and not is_none(call.keywords.get("weights"))):
        return None
    if row.name == "F.embedding":
        return promoted(call.positional[1:2])
    if row.name.startswith("sparse_") and "values" in row.parameters:
        return promoted([call.at(None, "values")])
    if row.dtype != "same":
        return row.dtype
    if "pointwise" in row.flags and "like" not in row.flags and not _REARRANGING.search(row.name):
        first = promoted(call.positional[row.name == "where" :])
    return "int" if first == "bool" and row.name in _COUNTS else first


def _converted(kind: str | None, arguments: list[Value], name: str) -> str | None:
    for value in arguments:
        if isinstance(value, Unknown) and name != "view":
            return kind if kind == "float" else None  # A device, or another floating type.
        if name == "type" and (text := as_str(value)):
            return named(text.rpartition(".")[2])
        is_dtype = isinstance(value, External) or (isinstance(value, Plain) and value.kind == "dtype")
        if is_dtype or (isinstance(value, Tensor) and name != "view"):
            return requested(value)
    return kind
