import copy
import functools
import inspect
import random
import re

import numpy as np
import pytest
import torch
from torch import nn

from runtime_guard import GuardError, check_transforms, is_const, make_const

pytestmark = pytest.mark.usefixtures("on_device")

DERIVATIVES = ["backward", "grad", "vjp", "jvp", "jacrev", "jacfwd", "hessian", "vmap(grad)"]
needs_compile = pytest.mark.skipif(torch.__version__ < "2.4", reason="needs torch.compile and export")


def sample(*shape, dtype=torch.float32):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0), device="cpu", dtype=dtype)
    return values.to(torch.empty(0).device)


def rows(function, *args, **options):
    """Return the table of a check that fails, by transform."""
    with pytest.raises(GuardError) as caught:
        check_transforms(function, *args, **options)
    return {line.split()[0]: line.split(maxsplit=1)[1] for line in str(caught.value).splitlines()[2:]}


def statuses(table):
    return {name: row.split()[0] for name, row in table.items()}


def line_of(function, offset):
    return f"test_check_transforms.py:{inspect.getsourcelines(function)[1] + offset}"


def test_a_sound_function_passes_everything():
    def function(x, tree, label):
        return {"loss": (x.sin() @ tree["w"][0] * tree["scale"])[label].square(), "best": x.argmax(), "name": "text"}

    names = ["vmap", *DERIVATIVES, "functionalize", "jit.trace"]
    arguments = sample(3, 4), {"w": [sample(4)], "scale": 2.0}, torch.tensor([0, 2])
    assert check_transforms(function, *arguments, transforms=names) == dict.fromkeys(names, "ok")


SOUND = {
    "constant": lambda x: torch.ones(2) + 0 * x.sum(),
    "flat": lambda x: x.softmax(0).sum(),
    "steps": lambda x: x.round(),
    "large offset": lambda x: x + 1e4,
    "saturated": lambda x: 1 + torch.erf(x / 10 - 7),
    "tiny": lambda x: x.sin() * 1e-12,
    "huge": lambda x: (x * 10).exp(),
    "infinite outputs": lambda x: x.masked_fill(torch.arange(4) == 0, -torch.inf),
    "float32 inside": lambda x: x.float().tanh().to(x.dtype),
    "float32 constants": lambda x: torch.eye(4) @ x,
    "cancellation": lambda x: ((x + 300) ** 2 - 600 * x) / 2,
    "complex result": lambda x: torch.fft.fft(x).conj(),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SOUND)
def test_awkward_numbers_raise_no_false_alarm(name):
    assert set(check_transforms(SOUND[name], sample(4), transforms=["vmap", "grad", "jvp"]).values()) == {"ok"}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64, torch.complex64])
def test_other_dtypes(dtype):
    x = sample(4, dtype=dtype)
    assert set(check_transforms(lambda x: x * x.abs(), x, transforms=["vmap", "grad", "jvp"]).values()) == {"ok"}
    assert statuses(rows(lambda x: x * x.data, x, transforms="grad")) == {"grad": "wrong"}


def test_a_symmetric_matrix_stays_symmetric():
    matrix = sample(3, 3) @ sample(3, 3).T + torch.eye(3)
    assert check_transforms(torch.linalg.cholesky, matrix, transforms=["vmap", "grad"]) == {"vmap": "ok", "grad": "ok"}


def test_the_table_tells_error_from_wrong_and_blames_the_line():
    def loss(w):
        scale = w.sum().item()
        return (w * scale).sum()

    table = rows(loss, torch.ones(2), transforms=["vmap", "grad", "jvp", "functionalize"])
    assert statuses(table) == {"vmap": "error", "grad": "wrong", "jvp": "wrong", "functionalize": "ok"}
    assert re.match(rf"wrong +0\.\d+ +\S*{line_of(loss, 1)} TL\d+ \S+  against finite differences", table["grad"])
    assert line_of(loss, 1) in table["vmap"] and "RuntimeError: vmap" in table["vmap"]


def test_every_way_to_differentiate_notices_a_cut_gradient():
    names = [name for name in DERIVATIVES if name != "vmap(grad)"]
    assert statuses(rows(lambda x: x.sin() * x.data, sample(3), transforms=names)) == dict.fromkeys(names, "wrong")


class Doubled(torch.autograd.Function):
    """Its derivative is off by one part in a hundred."""

    generate_vmap_rule = True
    forward = staticmethod(lambda x: x * 2)
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = staticmethod(lambda ctx, gradient: gradient * 2.02)


def test_a_small_error_in_a_small_gradient_is_found_without_the_guard():
    table = rows(
        lambda x, y: x * 50 + Doubled.apply(y), sample(3), sample(3), transforms=["vmap", "grad", "vmap(grad)"]
    )
    assert statuses(table) == {"vmap": "ok", "grad": "wrong", "vmap(grad)": "wrong"}


def test_a_nan_gradient_of_a_smooth_function_is_wrong():
    table = rows(lambda x: torch.where(x > 0, x.sqrt(), x), torch.tensor([-1.0, 1.0]), transforms="grad")
    assert table["grad"].split()[:2] == ["wrong", "nan"]


def test_an_error_that_the_guard_does_not_know_is_blamed_by_its_traceback():
    def function(x):
        assert not torch._C._functorch.is_batchedtensor(x)
        return x

    assert line_of(function, 1) in rows(function, sample(2), transforms="vmap")["vmap"]


def test_a_trace_that_bakes_in_a_value_or_a_shape_is_wrong():
    assert statuses(rows(lambda x: x * x.sum().item(), sample(3), transforms="jit.trace")) == {"jit.trace": "wrong"}
    table = rows(lambda x: torch.ones(int(x.item())), torch.tensor(20.0), transforms="jit.trace")
    assert "shapes [(20,)], where eager mode gives" in table["jit.trace"]


@needs_compile
def test_compile_and_export():
    names = ["compile", "fullgraph", "export"]
    assert set(check_transforms(nn.BatchNorm1d(2), sample(3, 2), transforms=names).values()) == {"ok"}
    table = rows(lambda x: x if x.sum() > 0 else -x, sample(3), transforms=names)
    assert statuses(table) == {"compile": "ok", "fullgraph": "error", "export": "error"}


@pytest.mark.parametrize(
    "function",
    [nn.Dropout(0.01), lambda x: x * random.random(), lambda x: x * np.random.default_rng().random()],
    ids=["torch", "python", "own generator"],
)
def test_a_random_function_is_undecided(function):
    with pytest.warns(UserWarning, match="grad +undecided +the function is random"):
        assert set(check_transforms(function, sample(3)).values()) == {"undecided"}


@pytest.mark.parametrize("function", [torch.relu, torch.abs, torch.sign, torch.sqrt, torch.max])
def test_a_point_where_the_function_is_not_smooth_is_undecided(function):
    with pytest.warns(UserWarning, match="not smooth"):
        result = check_transforms(function, torch.zeros(3), transforms=["vmap", "grad", "hessian"])
    assert result == {"vmap": "ok", "grad": "undecided", "hessian": "undecided"}


def test_a_function_that_is_not_finite_is_undecided():
    with pytest.warns(UserWarning, match="not finite"):
        assert check_transforms(torch.sqrt, torch.tensor([-1.0, 1.0]), transforms="grad") == {"grad": "undecided"}


def test_integers_have_no_derivative_to_check():
    with pytest.warns(UserWarning, match="no floating-point"):
        assert check_transforms(torch.neg, torch.arange(3), transforms=["vmap", "jvp"])["jvp"] == "undecided"


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(3, 3)

    def forward(self, x):
        return self.inner(x).tanh()

    def normalised(self, x):
        return self.inner(x) / self.inner.weight.data.norm()


def test_a_modules_parameters_are_differentiated_however_it_arrives():
    model, x = Scaled(), sample(2, 3)
    assert set(check_transforms(model, x).values()) == {"ok"}
    assert check_transforms(lambda model: model.inner.weight.sin(), model, transforms="vmap") == {"vmap": "ok"}
    assert line_of(Scaled.normalised, 1) in rows(model.normalised, x, transforms="grad")["grad"]
    assert statuses(rows(Scaled.normalised, model, x, transforms="jvp")) == {"jvp": "wrong"}
    assert check_transforms(model.requires_grad_(False).normalised, x, transforms="grad") == {"grad": "ok"}


def test_a_captured_float32_module_is_checked_in_float32():
    model = Scaled()
    assert set(check_transforms(lambda x: model(x), sample(2, 3)).values()) == {"ok"}
    assert statuses(rows(lambda x: model(x) * x.data, sample(2, 3), transforms="grad")) == {"grad": "wrong"}


@pytest.mark.parametrize("arrives", ["as the function", "as an argument", "captured", "in a partial"])
def test_arguments_modules_and_random_state_are_left_as_they_were(arrives):
    def run(module, x):
        module.seen = x
        return module(x.mul_(2)) + random.random() + np.random.rand()

    model, x = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout()), make_const(sample(4, 3))
    call = {
        "as the function": (model, x),
        "as an argument": (run, model, x),
        "captured": (lambda x: run(model, x), x),
        "in a partial": (functools.partial(run, model), x),
    }[arrives]
    state = copy.deepcopy(model.state_dict())
    generators = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1:3]
    assert "error" in statuses(rows(*call, transforms=["vmap", "grad", "backward"])).values()
    assert (torch.get_rng_state().tolist(), random.getstate()) == generators[:2]
    assert np.random.get_state()[2] == generators[2][1]
    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
    assert not hasattr(model, "seen") and model[0].weight.grad is None
    assert is_const(x) and torch.get_default_dtype() == torch.float32


@pytest.mark.filterwarnings("ignore:Lazy modules")
def test_a_cold_lazy_module_is_an_error_and_stays_cold():
    model = nn.LazyLinear(2)
    assert "before torch could crash" in rows(model, sample(3), transforms="grad")["grad"]
    assert model.has_uninitialized_params()


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_the_callers_grad_mode_does_not_matter(context):
    with context():
        assert check_transforms(torch.sin, sample(2), transforms="backward") == {"backward": "ok"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: check_transforms(torch.sin, x, transforms=["vamp"]), ValueError, "'vamp'; choose from vmap"),
        (lambda x: check_transforms(torch.sin, x, transforms=[]), ValueError, "is empty"),
        (lambda x: check_transforms(x), TypeError, "a function or a module first"),
        (lambda x: check_transforms(abs, 1.0), TypeError, "needs a tensor"),
        (lambda x: check_transforms(len, x), TypeError, "returns a tensor"),
        (lambda x: check_transforms(lambda x: x[5], x), IndexError, "out of bounds"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(sample(2))
