"""The stored tables: that every row parses, and that rows say what torch is known to do."""

from typing import get_args, get_type_hints

import pytest

from tlint.torch_facts import tables
from tlint.torch_facts.rows import RESULT, Operator
from tlint.torch_facts.tables import is_tensor_attribute, operator, stock_layer


def test_every_operator_row_parses_to_declared_values():
    hints = get_type_hints(Operator)
    for name in tables.lines_by_name(tables.OPERATORS):
        row = operator(name)
        for column in ("result", "dtype", "view"):
            assert getattr(row, column) in get_args(hints[column]), name
        assert row.flags & {"function", "method"}, name


def test_every_layer_row_parses_and_names_a_known_operator():
    for name in tables.lines_by_name(tables.LAYERS):
        row = stock_layer(name)
        assert not row.operator or operator(row.operator), name


@pytest.mark.parametrize("name", ["", "name", "no_such_thing", "set_num_threads"])
def test_an_unknown_name_has_no_row(name):
    assert operator(name) is None
    assert stock_layer(name) is None


def test_tensor_attributes():
    assert all(map(is_tensor_attribute, ["data", "shape", "exp_", "__add__"]))
    assert not any(map(is_tensor_attribute, ["items", "weight", ""]))


@pytest.mark.parametrize(
    ("name", "saves"),
    [
        ("exp", {0: {RESULT}}),
        ("add", {0: set(), 1: set()}),
        ("mul", {0: {1}, 1: {0}}),
        ("mul_", {0: {1}, 1: set()}),
        ("pow", {0: {0, 1}, 1: {0, 1, RESULT}}),
        ("F.linear", {0: {1}, 1: {0}, 2: set()}),
        ("argmax", {}),
    ],
)
def test_what_is_saved(name, saves):
    assert operator(name).saves == saves


@pytest.mark.parametrize(
    ("flag", "having", "lacking"),
    [
        ("writes", "add_ copy_ F.relu_", "add t_ requires_grad_"),
        ("rebinds", "t_ detach_ requires_grad_", "add_"),
        ("flat", "floor sign detach zeros_like", "abs angle fill_"),
        ("reduces", "sum norm argmax logsumexp", "cumsum softmax mode"),
        ("random", "randn normal_ F.dropout F.gumbel_softmax", "empty F.scaled_dot_product_attention"),
        ("reads", "item tolist allclose", "numel size isclose"),
        ("dynamic", "nonzero unique masked_select", "where topk"),
        ("no_vmap", "gru F.rrelu", "cumsum_ nonzero randn_like"),
        ("no_forward_ad", "cdist", "exp F.scaled_dot_product_attention"),
    ],
)
def test_flags(flag, having, lacking):
    assert [name for name in f"{having} {lacking}".split() if flag in operator(name).flags] == having.split()


def test_views():
    names = ("transpose", "view", "reshape", "contiguous", "double", "clone")
    assert [operator(name).view for name in names] == ["always", "always", "maybe", "maybe", "maybe", "no"]


def test_a_layer_row():
    row = stock_layer("LazyLinear")
    assert row.bases == ("Linear",)
    assert row.signature == {"out_features": ..., "bias": True, "device": None, "dtype": None}
    assert (row.parameters, row.buffers, row.operator) == (("weight", "bias"), (), "F.linear")
    assert {"lazy", "random_init"} <= row.flags
