"""The guard alone, on the Markdown examples of the rules for training loops."""

from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad

from runtime_guard import GuardError, guard
from runtime_guard._private import TORCH_VERSION
from tests.guard.watch.marks import check
from tests.markdown.examples import parse
from tests.markdown.running import run

PAGES = "graph-reuse nan-gradient function-contract checkpoint-rerun inference-tensor step-order aliased-snapshot"
#: Their marks need the source: nothing runs, the guard does not look there, or what it sees fits sound code too.
NEED_A_CLAIM = (
    "A list grows twice",
    "A total in a buffer doubles",
    "The function reads the variable of a loop of unknown length",
    "The best state is saved",
    "A module that is not known",
    "an unknown module's state",
    "under `grad`",
    "So does `jvp`",
    "A part that keeps its random weights",
    "The `.grad` of a computed tensor",
    "A misspelt flag",
    "gets a gradient for every output",
    "Python's generator is not restored",
    "passes only a checkpoint that is not reentrant",
    "A step by hand needs",
    "First weights that are restored",
    "compared with its own alias",
    "An evaluation that needs a derivative",
)
EXAMPLES = [
    example
    for page in ("never-learns", *PAGES.split())
    for example in parse((Path(__file__).parents[2] / "rules/training" / f"{page}.md").read_text("utf-8"), page)
    if not example.strict and not any(words in example.name for words in NEED_A_CLAIM)
]


@pytest.mark.skipif(TORCH_VERSION != (2, 13), reason="the examples are marked for torch 2.13")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_it_finds_the_marked_faults_and_no_others(example, tmp_path):
    with guard(collect=True) as watch:
        run(example, tmp_path)
    assert sorted(each["name"] for each in watch.findings) == sorted(each.rule for each in example.hazards())


def train(steps, each_step=lambda loss: None, prepare=lambda x: x):
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(steps):
        loss = prepare(model(torch.ones(2))).square().sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        each_step(loss)


def test_a_nan_long_after_the_first_steps_names_its_forward_line():
    def program():
        factors = iter([1.0] * 20 + [0.0])
        train(21, prepare=lambda y: (y.abs() * next(factors)).sqrt() + 1)  # hazard: nan-gradient

    check(program, "wrong")


def test_a_jvp_that_ignores_its_tangent():
    def program():
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * 2

            @staticmethod
            def jvp(ctx, tangent):
                return torch.full((1,), 2.0)  # hazard: function-contract

        with forward_ad.dual_level():
            Double.apply(forward_ad.make_dual(torch.ones(1), torch.full((1,), 3.0)))

    check(program, "wrong")


def test_a_total_is_named_and_a_short_window_is_not():
    def program():
        totals = [0]

        def note(loss):
            totals[0] = totals[0] + loss  # hazard: graph-leak

        train(5, note)

    check(program, "waste")
    recent = []
    with guard(collect=True) as watch:
        train(20, lambda loss: recent.__setitem__(slice(None), [*recent[-4:], loss]))
    assert watch.findings == []


def test_a_list_of_every_loss_is_found():
    losses = []
    with guard() as watch:
        train(13, losses.append)
    assert [each["name"] for each in watch.findings] == ["graph-leak"]


def test_a_missing_zero_grad_raises_before_the_second_step():
    w = torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.SGD([w], lr=1)
    with pytest.raises(GuardError, match="never cleared"), guard():
        for _ in range(3):
            w.sum().backward()
            optimizer.step()
    assert w.item() == -1
