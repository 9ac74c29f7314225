import gc
import os

import pytest

from tlint.analysis import interpret
from tlint.program.files import Files
from tlint.syntax.places import Snippet
from tlint.workspace.live import LiveProject

MODEL = """
import torch
from blocks import scale
class Net(torch.nn.Module):
    def forward(self, w):
        return scale(w)
def unused(xs):
    return torch.compile(lambda x: x.sin())(xs)
torch.func.grad(Net())(torch.ones(2))
"""


@pytest.fixture
def check(write):
    other = write(
        {"pyproject.toml": "", "blocks.py": "def scale(w):\n    return (w * w.data).sum()\n", "other.py": MODEL}
    )
    project, path = LiveProject(), os.path.abspath("model.py")

    def check_text(text, progress=lambda *_: None):
        return project.check([path, other], {path: text}, progress)

    return check_text


def live_snippets(name):
    gc.collect()
    return [each for each in gc.get_objects() if type(each) is Snippet and each.path == os.path.abspath(name)]


def test_an_edit_keeps_the_parses_of_other_files_and_frees_its_own(check):
    check(MODEL)
    untouched, count = live_snippets("blocks.py"), len(live_snippets("model.py"))
    for lines in range(1, 4):
        assert len(check("\n" * lines + MODEL).findings) == 1
    assert live_snippets("blocks.py") == untouched != []
    assert len(live_snippets("model.py")) == count


def test_a_check_frees_the_projects_texts_without_a_full_collection(check):
    gc.collect()
    before = sum(type(each) is Files for each in gc.get_objects())
    for lines in range(3):
        check("\n" * lines + MODEL)
        assert sum(type(each) is Files for each in gc.get_objects()) == before


def test_finished_work_is_not_done_again_even_after_a_cancelled_check(check, monkeypatch):
    def cancel(done, _total):
        if done:
            raise KeyboardInterrupt

    starts, real = [], interpret.interpret
    monkeypatch.setattr(interpret, "interpret", lambda *arguments: starts.append(arguments[-1]) or real(*arguments))
    with pytest.raises(KeyboardInterrupt):
        check(MODEL, cancel)
    check(MODEL)
    assert len(starts) == len(set(starts))
    starts.clear()
    check(MODEL + "x = 1\n")
    assert {os.path.basename(start.path) for start in starts} == {"model.py"}


PARTS = """
import torch
class Scaled(torch.nn.Module):
    def forward(self, w):
        return w * 2
class Squared(torch.nn.Module):
    def forward(self, w):
        return w * w
def scaled(w):
    return torch.func.vmap(Scaled())(w)
def squared(w):
    return torch.func.vmap(Squared())(w)
"""


def test_an_edit_inside_a_method_repeats_only_the_runs_that_read_it(check, monkeypatch):
    starts, real = [], interpret.interpret
    monkeypatch.setattr(interpret, "interpret", lambda *arguments: starts.append(arguments[-1]) or real(*arguments))
    check(PARTS)
    starts.clear()
    faulty = PARTS.replace("w * w", "w * w.item()")
    assert [each.span.line for each in check(faulty).findings if each.span.path.endswith("model.py")] == [8]
    assert {start.name for start in starts} == {"squared", "Squared.forward"}


@pytest.mark.parametrize("body", ["w = w + 1\n        return w * 2", "return w * 2\n        pass\n\n        pass"])
def test_a_new_line_in_a_method_moves_the_results_of_the_other_runs(check, monkeypatch, body):
    starts, real = [], interpret.interpret
    monkeypatch.setattr(interpret, "interpret", lambda *arguments: starts.append(arguments[-1]) or real(*arguments))
    short = PARTS.replace("return w * w", "return self.unknown(w)")
    long, paths = short.replace("return w * 2", body), [os.path.abspath(name) for name in ("model.py", "other.py")]
    check(short)
    for text in (long, short, long):
        starts.clear()
        report = check(text)
        assert {start.name for start in starts} == {"scaled", "Scaled.forward"}
        fresh = LiveProject().check(paths, {paths[0]: text}, lambda *_: None)
        assert (report.sites, report.modules, report.unchecked) == (fresh.sites, fresh.modules, fresh.unchecked)
        assert report.unchecked


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("w * 2", "w * w.item()"),
        ("        return w * 2", "        w = w + 1\n        return w * 2"),
        ("        return w * 2", "        return w * 2\n    def __call__(self, w):\n        return w.item()"),
        ("        return w * 2", "        return w * 2\n    forward = lambda self, w: w * w.item()"),
        ("w * w.item()", "w * w"),
        ("def forward(self, w):\n        return w * w.", "def other(self, w):\n        return w * w."),
        ("vmap(Squared())", "vmap(Scaled())"),
        ("import torch\n", "\n\nimport torch\n"),
    ],
)
def test_an_edited_file_is_judged_as_a_new_one_is(check, old, new):
    before = PARTS.replace("w * w", "w * w.item()")
    check(before)
    after, paths = before.replace(old, new), [os.path.abspath(name) for name in ("model.py", "other.py")]
    assert after != before
    assert check(after).findings == LiveProject().check(paths, {paths[0]: after}, lambda *_: None).findings


def test_a_setting_in_a_method_that_never_runs_outdates_a_compiled_call(check):
    text = """
import torch
class Setup:
    def apply(self):
        pass
def step(w):
    return torch.compile(lambda x: x * x.sum().item(), fullgraph=True)(w)
"""
    with open("pyproject.toml", "w") as file:
        file.write('[tool.tlint]\ntorch-version = "2.8"\n')
    texts = text, text.replace("pass", "torch._dynamo.config.capture_scalar_outputs = True")
    assert [sum(f.span.path.endswith("model.py") for f in check(each).findings) for each in texts] == [1, 0]


def test_a_method_that_never_runs_may_load_the_weights_of_a_part_that_is_kept_still(check):
    text = """
import torch
class Setup:
    def apply(self, weights):
        pass
body, head = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=1)
head(body(torch.ones(2)).detach()).backward()
optimizer.step()
"""
    texts = text, text.replace("pass", "body.load_state_dict(weights)")
    assert [sum(f.span.path.endswith("model.py") for f in check(each).findings) for each in texts] == [1, 0]
