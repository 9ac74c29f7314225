"""Whatever the model claims of a result's shape, dtype and memory must hold on torch."""

import pytest
import torch

from tlint.analysis.machines import machine_for
from tlint.analysis.request import Request
from tlint.analysis.starts import Start
from tlint.interpreter.imports import module_at
from tlint.program.files import Files
from tlint.program.modules import Program
from tlint.values.kinds import Seq, unwrapped
from tlint.values.tensors import Tensor
from tlint.vocabulary.rule import Conditions

PRELUDE = """\
import torch
import torch.nn.functional as F
from torch import nn

x, v, m = torch.rand(2, 3, 4), torch.rand(4), torch.rand(4, 4)
i, b = torch.tensor([0, 1, 1]), torch.tensor([True, False, True, True])
"""
#: The model knows all of these results. Semicolons part the expressions.
EXACT = """
x + v; x.sum(); x.sum(1); x.mean((0, -1), keepdim=True); x.sum(axis=0, keepdims=True); x.std(False); x.max(); x.max(1)
torch.max(x, v); x.argmax(-1); b.sum(); b.square(); b & b; ~b; -i; +i; i / 2; i * 0.5; i // 2; b * 2; x > 0; b.flip(0)
x.unsqueeze(-1); x[:1].squeeze(); x[:1].squeeze(0); x.squeeze(1); x.view(-1, 4); x.reshape((4, 6)); x.flatten(); m.t()
x.transpose(0, -1); x.permute(2, 0, 1); x.permute((1, 0, 2)); m.T; v.expand(2, 4); v.expand_as(x)
torch.stack([v, v], 1); torch.cat([x, x], -1); x @ v; v @ m; v @ v; x @ m; v.outer(v); F.linear(x, m); x.unbind(0)
x[0]; x[:, None, 1:]; x[..., ::2]; x[0, 1, 2]; m[i]; list(m); m.gather(0, i[None]); F.embedding(i, m); x.softmax(0)
F.mse_loss(v, v); nn.L1Loss()(v, v); nn.Linear(4, 2)(x); nn.LayerNorm(4)(x); torch.where(b, v, 0); b.masked_fill(b, 0)
i.float(); i.to(torch.bool); i.to(v); i.type_as(v); i.to("cpu"); v.to(i.dtype); v.type("torch.LongTensor")
x.sum(dtype=torch.long); torch.zeros(size=(2, 3)); torch.eye(3); torch.randint(5, (2,)); torch.randperm(3)
torch.arange(1, 7, 2); torch.linspace(0, 1, 5); torch.full((2,), True); i.new_full((2,), 1.5); torch.full_like(i, 2)
i.new_zeros(2, 2); torch.ones_like(b); torch.tensor([[1, 2.5]]); torch.LongTensor([1, 2]); torch.Tensor(2, 3)
torch.as_tensor(i, dtype=torch.float); i.new_tensor([1.5]); x.data; x.detach(); x.contiguous(); nn.Parameter(v)
torch.vmap(torch.sum, 1)(x); torch.vmap(torch.sin, out_dims=-1)(x); torch.func.grad(torch.sum)(m)
"""
#: It knows only some of these.
PARTIAL = """
x.flatten(1); x.mT; x.narrow(0, 0, 1); x.split(1); x.split([1, 1]); x.chunk(2, -1); x.topk(2); x.sort(); x[True]
x[:, i]; v[b]; x[x > 0.5]; v.nonzero(); v.nonzero(as_tuple=False); v.nonzero(as_tuple=True); torch.where(b); i.unique()
i.unique(return_counts=False); i.unique(return_inverse=True, return_counts=True)
F.max_pool1d(x, 2, return_indices=True); v.view(torch.int32); x.flatten(end_dim=1); torch.broadcast_tensors(v, b)
torch.frexp(v); torch.linalg.lu_factor(m); torch.var_mean(x, True); torch.atleast_2d(v, v); torch.atleast_2d(v)
F.mse_loss(v, v, reduction="none"); F.mse_loss(v, v, reduce=False); i.bincount(i); i.div(2, rounding_mode="floor")
nn.Conv1d(3, 2, 2)(x); nn.Embedding(2, 5)(i); nn.LSTM(4, 2)(x); nn.MultiheadAttention(4, 1)(x, x, x); nn.Flatten()(x)
x.transpose(0, 1).reshape(-1); x.transpose(0, 1).contiguous(); x.view(len(v[b]), -1); x.permute(*range(3))
torch.cat([v[b], v]); torch.stack([v] * len(v[b])); torch.zeros(len(v[b]), 2); v.expand(2, -1); v[b].squeeze(0)
torch.func.jacrev(torch.sin)(v); torch.func.hessian(torch.sum)(v); x.clone().unsqueeze_(0); x.sum(i.tolist()[0])
"""


def expressions(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


def modelled(source, folder):
    """Return the values that the interpreter gives to `result` and to `x`."""
    path = folder / "main.py"
    path.write_text(source, encoding="utf-8")
    files, roots = (str(path),), (str(folder),)
    request = Request(files, files, roots, (), Conditions((2, 13)))
    vm = machine_for(Program(Files({}), files, roots, ()), request, Start(str(path)))
    values = [vm.attribute(module_at(vm, str(path)), name) for name in ("result", "x")]
    assert vm.log.internal_errors == []
    return values


def pairs(held, real):
    """Yield each tensor of the model with the real one that it stands for."""
    if isinstance(held := unwrapped(held), Seq):
        known, rest = held.items.known, held.items.rest
        assert not isinstance(real, torch.Tensor)
        assert len(real) >= len(known) if rest else len(real) == len(known)
        for position, each in enumerate(real):
            yield from pairs(known[position] if position < len(known) else rest, each)
    else:
        assert isinstance(held, Tensor)
        assert isinstance(real, torch.Tensor)
        yield held, real


def kind(tensor):
    return "bool" if tensor.dtype == torch.bool else "float" if tensor.is_floating_point() else "int"


@pytest.mark.filterwarnings("ignore:size_average and reduce")
@pytest.mark.parametrize(
    ("expression", "is_exact"),
    [(each, text is EXACT) for text in (EXACT, PARTIAL) for each in expressions(text)],
)
def test_the_model_agrees_with_torch(expression, is_exact, tmp_path):
    source, namespace = f"{PRELUDE}result = {expression}\n", {}
    exec(source, namespace)
    result, x = modelled(source, tmp_path)
    for held, real in pairs(result, namespace["result"]):
        if is_exact:
            assert (held.shape, held.dtype) == (tuple(real.shape), kind(real))
        assert held.dtype in (None, kind(real))
        if held.shape is not None:
            assert all(size in (None, actual) for size, actual in zip(held.shape, real.shape, strict=True))
        shares_memory = real.untyped_storage().data_ptr() == namespace["x"].untyped_storage().data_ptr()
        assert shares_memory or held.overwrites is not x.overwrites
