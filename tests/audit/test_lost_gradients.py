"""Faults under plain `backward` that only an audit reports. torch vouches for each fault."""

import pytest
import torch

SHORTCUT = "def f(x: torch.Tensor, t: torch.Tensor):\n  {}\n  return x"
DRAW = "def {}(x: torch.Tensor, t: torch.Tensor):\n  return {}"
NORMAL = "torch.distributions.Normal(t, 1.0)"
STATISTICS = """
class f(torch.nn.Module):
    def __init__(self, centred=False, kind="batch"):
        super().__init__()
        self.centred, self.kind = centred, kind
        self.register_buffer("spread", torch.ones(()))
    def forward(self, x):
        if {}:
            self.spread = 0.9 * self.spread + 0.1 * x{}.var()
        return x / self.spread
"""


def defined(source, name="f"):
    namespace = {"torch": torch}
    exec(source, namespace)
    return namespace[name]


def cell_of(library, source, name="f"):
    library.write("ops.py", source)
    return library.cells("--transform", "backward")[f"ops:{name}", "backward"]


def loses_slope_at_zero(function):
    def total(t):
        torch.manual_seed(0)
        return function(torch.ones(2, dtype=torch.double, requires_grad=True), t).sum()

    t = torch.zeros(2, dtype=torch.double, requires_grad=True)
    (gradient,) = torch.autograd.grad(total(t), t, materialize_grads=True)
    slope = (total(t + 1e-3) - total(t - 1e-3)) / 2e-3
    return not torch.allclose(gradient.sum(), slope, atol=1e-4)


@pytest.mark.parametrize(
    ("statement", "is_lost"),
    [
        ("if (t != 0).any(): x = x * t.cos() + t.sin()", True),
        ("if torch.any((t != 0) & (x != 0)): x = x + t", True),
        ("if not torch.all(t == 0): x = x + t / 2", True),
        ("if t.abs().max() > 1e-8: x = x * (1 + t)", True),
        ("if (t != 0).any(): return x + t", True),
        ("if (t != 0).any(): x = x + t.sin() * t.cos()", True),
        ("if (t != 0).any(): x = x + (t * t).sum()", False),
        ("if (t != 0).any(): x = x * torch.cos(2 * t)", False),
        ("if (t == 0).all(): return x\n  x = x + t[0]", True),
        ("if t.requires_grad or (t != 0).any(): x = x + t", False),
        ("if (t != 0).any(): x = x * t.sin() / t", False),
        ("if (t != 0).any(): x = x + t * t * t\n  x = x + t", False),
        ("if (x != 0).any(): x = x * (1 + t)\n  else: x = x * t", False),
        ("if (t != 0).any(): x = x + t[t != 0].square().sum()", False),
    ],
)
def test_a_shortcut_at_zero(library, statement, is_lost):
    source = SHORTCUT.format(statement)
    assert loses_slope_at_zero(defined(source)) == is_lost
    assert [(each["code"], each["line"]) for each in cell_of(library, source)["findings"]] == [("TL1001", 3)] * is_lost


@pytest.mark.parametrize(
    "statement",
    [
        "if (t > 0).all(): x = x + t",
        "if t.any(): x = torch.where(t, 0 * x, x)",
        "if (t != 0).any(): x = x * (1 - t.float())",
        "if (t == 0).any(): return x\n  x = x * t",
        "if (t != 0).any(): y = x * t\n  else: raise ValueError\n  x = x + y",
        "if (t != 0).any(): x = x + torch.nn.functional.mse_loss(x, t)",
    ],
)
def test_a_branch_that_sets_zero_apart_is_no_shortcut(library, statement):
    assert cell_of(library, SHORTCUT.format(statement))["verdict"] == "passes"


@pytest.mark.parametrize(
    ("result", "is_lost"),
    [
        (f"x + {NORMAL}.sample()", True),
        ("x + torch.normal(t, 1.0)", True),
        (f"x + {NORMAL}.rsample()", False),
        ("x * torch.distributions.Bernoulli(logits=t).sample()", False),
    ],
)
def test_a_draw_that_could_have_a_gradient(library, result, is_lost):
    source = DRAW.format("f", result)
    assert loses_slope_at_zero(defined(source)) == is_lost
    assert [each["code"] for each in cell_of(library, source)["findings"]] == ["TL1001"] * is_lost


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("sample_noise", f"x + {NORMAL}.sample()"),
        ("f", f"{NORMAL}.sample()"),
        ("f", f"{NORMAL}.sample(), x.sum()"),
        ("f", f"x * {NORMAL}.log_prob({NORMAL}.sample())"),
        ("f", "x + torch.distributions.Normal(t.detach(), 1.0).sample()"),
    ],
)
def test_a_draw_that_is_meant_to_have_none(library, name, result):
    assert cell_of(library, DRAW.format(name, result), name)["verdict"] == "passes"


@pytest.mark.parametrize("test", ["self.training", "self.centred", "self.kind == 'running' and self.training"])
def test_a_buffer_that_keeps_its_graph_under_an_option(library, test):
    faulty, mended = STATISTICS.format(test, ""), STATISTICS.format(test, ".detach()")

    def two_steps(source):
        module = defined(source)(centred=True, kind="running")
        for _ in range(2):
            module(torch.randn(3, requires_grad=True)).sum().backward()

    two_steps(mended)
    with pytest.raises(RuntimeError, match="a second time"):
        two_steps(faulty)
    assert [each["code"] for each in cell_of(library, faulty)["findings"]] == ["TL1010"]
    assert cell_of(library, mended)["verdict"] == "passes"
    assert cell_of(library, faulty + "    def reset(self): self.spread = torch.ones(())")["verdict"] == "passes"


@pytest.mark.parametrize("test", ["self.use_cache", "self.kind == 'decode'"])
def test_a_cache_for_generating_takes_no_second_step(library, test):
    assert cell_of(library, STATISTICS.replace("centred", "use_cache").format(test, ""))["verdict"] == "passes"


def test_gradients_are_not_counted_for_a_call_that_torch_would_refuse(library):
    source = """
class _Gain(torch.autograd.Function):
    @staticmethod
    def forward(x, gain):
        return x * 2
    @staticmethod
    def setup_context(ctx, inputs, output): ...
    @staticmethod
    def backward(ctx, grad):
        return grad * 2, torch.zeros(())
def f(*args, **kwargs):
    return _Gain.apply(*args, **kwargs)[0]
"""
    defined(source)(torch.ones(2, requires_grad=True), torch.ones(())).backward()
    assert cell_of(library, source)["findings"] == []
