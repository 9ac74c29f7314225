"""The three tables as text, in the form that `tlint.torch_facts.tables` parses."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields

import torch

from tlint.torch_facts import tables
from tlint.torch_facts.rows import RESULT, Operator, StockLayer

from .catalog import catalog
from .layers import derive_layer, layer_classes
from .operators import derive_operator


@dataclass(frozen=True)
class Table:
    file: str
    heading: str
    #: The rows that the installed torch calls for.
    names: Callable[[], Collection[str]]
    derive_line: Callable[[str], str]


def differences(table: Table, names: Iterable[str]) -> dict[str, str]:
    """Return the derived line of each row whose stored line differs. It is empty for a row that torch lacks."""
    stored, known = tables.lines_by_name(table.file), table.names()
    with warnings.catch_warnings(), torch.random.fork_rng():
        warnings.simplefilter("ignore")
        derived = {name: table.derive_line(name) if name in known else "" for name in names}
    return {name: line for name, line in derived.items() if line != stored.get(name, "")}


def _line(*cells: str | Iterable[str]) -> str:
    return "\t".join((cell if isinstance(cell, str) else " ".join(cell)) or "-" for cell in cells)


def _operator_line(name: str) -> str:
    row = derive_operator(catalog()[name])
    saves = [
        f"{argument}:" + ",".join(sorted("result" if kept == RESULT else str(kept) for kept in saved))
        for argument, saved in sorted(row.saves.items())
    ]
    return _line(name, row.parameters, row.result, row.dtype, row.view, saves, sorted(row.flags))


def _layer_line(name: str) -> str:
    row = derive_layer(name)
    signature = repr(row.signature).replace("Ellipsis", "...")
    return _line(name, row.bases, signature, row.parameters, row.buffers, row.operator, sorted(row.flags))


def _tensor_attributes() -> list[str]:
    # Python's own differ between its versions, and pickling adds another.
    return sorted(
        set(dir(torch.Tensor)) - {"__getstate__", "__slotnames__", "__firstlineno__", "__static_attributes__"}
    )


OPERATORS = Table(tables.OPERATORS, _line(*(each.name for each in fields(Operator))), catalog, _operator_line)
LAYERS = Table(tables.LAYERS, _line(*(each.name for each in fields(StockLayer))), layer_classes, _layer_line)
TENSOR_ATTRIBUTES = Table(tables.TENSOR_ATTRIBUTES, "name", _tensor_attributes, _line)
TABLES = (OPERATORS, LAYERS, TENSOR_ATTRIBUTES)
