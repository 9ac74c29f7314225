"""One run of one program that has a line for each status."""

import os
import sys

import pytest

PROGRAM = """\
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.func import grad, jvp, vmap

history = []
IS_SET = "NO_SUCH_VARIABLE" in os.environ


def cut(x):
    return (x.data * x).sum()


def hidden(x):
    return (getattr(x, os.environ.get("NO_SUCH_VARIABLE", "atad")[::-1]) * x).sum()


def logged(x):
    history.append(x.sum().item())
    return x.sum()


def number(x):
    return x.sum() * math.exp(x[0])


def branch(x):
    return x if x > 0 else -x


def fill(x):
    out = torch.zeros(2)
    out.add_(x if IS_SET else 1)
    return out * x


def both_ways(x):
    if IS_SET:
        return x * x.max().item()
    if x.ndim:
        return x * x.min().item()
    return x


def never(x):
    return x[x > 0]


def meant(x):
    return (x.data * x * x).sum()  # noqa: TL101


@torch.compile(fullgraph=True, backend="eager")
def traced(x):
    return x.data + 1


@torch.compile(fullgraph=True, backend="eager")
def untraceable(x):
    return x.sin() if x.sum() > 0 else x


def stable(x):
    shift = x.max().item()
    return (x - shift).exp().sum().log() + shift


def penalised(x, scale):
    (slope,) = torch.autograd.grad((scale * x * x).sum(), x)
    return (scale * scale).sum() + slope.square().sum()


def on_device(x):
    return torch.tensor(3.0, device=os.environ.get("NO_SUCH_VARIABLE", "cpu")) * x


def weighted(x, weights):
    return (x * weights).sum()


def attempt(function):
    ThreadPoolExecutor().submit(function).exception()


def run_branch():
    vmap(branch)(torch.ones(2))


unused = vmap(torch.cos)
x = torch.ones(2)
print("the program's own output", getattr(sys, "customised", None))
grad(cut)(x), grad(hidden)(x), grad(logged)(x), grad(number)(x), grad(meant)(x)
vmap(fill)(torch.ones(3, 2))
vmap(weighted)(torch.ones(3, 2), weights=torch.ones(3, 2))
vmap(both_ways)(x if not IS_SET else torch.ones(3, 2))
both_ways(x)
grad(on_device)(x[0])
grad(stable)(x)
penalised(torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)).backward()
traced(x)
attempt(run_branch)
attempt(lambda: untraceable(x))
(x * torch.ones(2, requires_grad=True)).sum().backward()
if IS_SET:
    vmap(never)(x)
    vmap(fill)(torch.ones(4, 2))
    torch.ones(1, requires_grad=True).exp().backward()
"""


@pytest.fixture(scope="module")
def result(confirm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("statuses")
    (folder / "main.py").write_text(PROGRAM)
    site = tmp_path_factory.mktemp("site")
    (site / "sitecustomize.py").write_text("import sys\nsys.customised = 'customised'\n")
    return confirm(folder, sys.executable, "main.py", env=os.environ | {"PYTHONPATH": str(site)})


def finding_on(result, words):
    (finding,) = (finding for line, finding in result.found.items() if words in line)
    return finding


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("(x.data * x)", "confirmed"),
        ("math.exp", "confirmed"),
        ("(slope,)", "confirmed"),
        ("x if x > 0", "confirmed"),
        ("x.sum() > 0", "confirmed"),
        ("weights=torch", "confirmed"),
        ("getattr(x", "discovered"),
        ("out.add_", "refuted"),
        ("x.data + 1", "refuted"),
    ],
)
def test_status(words, status, result):
    assert finding_on(result, words)["status"] == status


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("x.max().item()", "the line never ran"),
        ("x[x > 0]", "the line never ran"),
        ("x.min().item()", "the line ran only outside this `vmap`"),
        ("device=", "it needs a GPU: the fault does not show on the CPU"),
    ],
)
def test_not_reached_says_why(words, reason, result):
    finding = finding_on(result, words)
    assert (finding["status"], finding["reason"]) == ("not-reached", reason)


def test_a_logged_number_and_a_suppressed_line_are_not_findings(result):
    assert not [line for line in result.found if "history" in line or "noqa" in line]


def test_a_shift_that_cancels_is_not_a_finding(result):
    assert not [line for line in result.found if "shift" in line]


def test_what_was_seen_is_shown(result):
    finding = finding_on(result, "x if x > 0")
    assert (finding["device"], finding["shape"], finding["stack"]) == ("cpu", "[]", "vmap")
    assert "data-dependent control flow" in finding["error"]


def test_the_sites_that_never_ran_are_listed(result):
    lines = [PROGRAM.split("\n")[site["line"] - 1].strip() for site in result.report["unexercised"]]
    assert lines == [
        "unused = vmap(torch.cos)",
        "vmap(never)(x)",
        "vmap(fill)(torch.ones(4, 2))",
        "torch.ones(1, requires_grad=True).exp().backward()",
    ]


def test_the_commands_output_goes_to_stderr_and_its_own_sitecustomize_runs(result):
    assert "the program's own output customised" in result.stderr
    assert (result.status, "exited" in result.stderr) == (1, False)
