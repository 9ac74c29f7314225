"""Starts at modules and at a framework's hooks."""

from textwrap import dedent, indent

import pytest

from tlint.analysis.request import Target
from tlint.models.torch.transforms.training import leaves_of
from tlint.values.graph import Leaf, Node
from tlint.values.heap import Heap
from tlint.values.paths import Arm
from tlint.values.tensors import Tensor

from .projects import SITE, analyze_folder, reported

NET = """\
import torch
from torch import nn
class {name}({base}):
    def __init__(self, width, frozen=False):
        super().__init__()
        self.layer = nn.Linear(width, 3)
        self.gain = nn.Parameter(torch.ones(()))
        self.frozen = frozen
    def {method}(self, {inputs}):
"""
CUT = "return self.layer(x) * self.gain.item()"


def write(folder, body, name="Net", base="nn.Module", method="forward", after="", inputs="x, other=None"):
    text = NET.format(name=name, base=base, method=method, inputs=inputs) + indent(dedent(body), " " * 8) + "\n" + after
    if base != "nn.Module":
        text = text.replace("import torch\n", f"import torch, {base.partition('.')[0]}\n")
    (folder / "net.py").write_text(text)


@pytest.mark.parametrize(
    ("body", "rules"),
    [
        (CUT, ["escape"]),
        ("return self.layer(x) * self.gain * self.gain.data", ["data-read"]),
        ("y = self.layer(x).relu()\ny += self.gain\nreturn y", ["inplace"]),
        ("y = self.layer(x).relu()\nif self.training:\n    y += self.gain\nreturn {'out': y}", ["inplace"]),
        ("return self.layer(x) * self.gain", []),
        ("return self.layer(x) * torch.tensor(self.gain.data.numpy())", []),
        ("return nn.PReLU()(self.layer(x))", ["never-learns"]),
        ("return (nn.PReLU() if self.layer.in_features == x.width else nn.ReLU())(self.layer(x))", []),
        ("return x * torch.tensor([self.gain.cos(), self.gain.sin()])", ["constructor"]),
        ("return torch.tensor(self.layer(x).tolist())", []),
        (
            "for k in (1, 2):\n    x = torch.utils.checkpoint.checkpoint(lambda v: self.layer(v) * k, x)\nreturn x",
            ["checkpoint-rerun"],
        ),
        # Nothing says that an argument needs a gradient.
        ("return self.layer(x.data) * self.gain", []),
        ("y = self.layer(x) * self.gain\nreturn y, y.mean().item(), y.data", []),
        ("return (self.layer(x) * self.gain).data", []),
        ("return self.layer(x) * (self.gain.data if self.frozen else self.gain)", []),
        ("y = self.layer(x).relu()\nif self.layer.in_features == x.width:\n    y += 1\nreturn y * self.gain", []),
    ],
)
def test_only_harm_to_its_own_parameters_counts(tmp_path, body, rules):
    write(tmp_path, body)
    outcome = analyze_folder(tmp_path)
    assert [rule for *_, rule in reported(outcome)] == rules
    assert ([step.note for step in outcome.modules], outcome.sites) == (["Net"], ())


@pytest.mark.parametrize(("name", "count"), [("EdgeLoss", 1), ("EdgeMetric", 0)])
def test_the_prediction_is_a_loss_modules_own(tmp_path, name, count):
    text = f"import torch\nclass {name}(torch.nn.Module):\n    def forward(self, guess, truth):\n"
    (tmp_path / "net.py").write_text(text + "        return torch.tensor((guess - truth).abs().mean())\n")
    assert len(reported(analyze_folder(tmp_path))) == count


@pytest.mark.parametrize(("name", "count"), [("AreaLoss", 1), ("Area", 0)])
def test_a_metric_may_share_the_base_of_the_losses(tmp_path, name, count):
    text = f"import torch\nclass Criterion(torch.nn.Module): ...\nclass {name}(Criterion):\n"
    body = "    def forward(self, guess, truth):\n        return torch.tensor(guess.exp().numpy().sum())\n"
    (tmp_path / "net.py").write_text(text + body)
    assert len(reported(analyze_folder(tmp_path))) == count


def test_a_module_that_a_script_trains_is_left_to_it(tmp_path):
    write(tmp_path, CUT, after="net = Net(3)\nnet.gain.requires_grad_(False)\nnet(torch.ones(3)).sum().backward()")
    outcome = analyze_folder(tmp_path)
    assert (reported(outcome), outcome.modules) == ([], ())


def test_an_inherited_forward_runs_with_the_subclass(tmp_path):
    write(tmp_path, "return self.scale(self.layer(x))")
    text = "from net import Net\nclass Scaled(Net):\n    def scale(self, y):\n        return y * self.gain.item()\n"
    (tmp_path / "scaled.py").write_text(text)
    outcome = analyze_folder(tmp_path)
    assert reported(outcome) == [("scaled.py", 4, "escape")]
    assert [step.note.partition(":")[0] for step in outcome.partly_checked_modules] == ["Net"]


@pytest.mark.parametrize("result", ["loss", "{'loss': loss, 'log': loss.item()}"])
@pytest.mark.parametrize("base", ["lightning.pytorch.LightningModule", "pytorch_lightning.LightningModule"])
def test_a_hook_is_trained_though_its_framework_is_missing(tmp_path, base, result):
    body = f"loss = (self.layer(x) * self.gain.item()).sum()\nreturn {result}"
    write(tmp_path, body, base=base, method="training_step")
    outcome = analyze_folder(tmp_path)
    assert reported(outcome) == [("net.py", 10, "escape")]
    assert [step.line for step in outcome.sites] == [9]


@pytest.mark.parametrize(
    ("base", "count"), [("from lightning import LightningModule", 1), ("LightningModule = object", 0)]
)
def test_a_hook_is_found_by_its_bases(tmp_path, base, count):
    (tmp_path / SITE).mkdir()
    (tmp_path / SITE / "kit.py").write_text(f"{base}\nclass Task(LightningModule): pass\n")
    write(tmp_path, CUT, base="kit.Task", method="training_step")
    assert len(reported(analyze_folder(tmp_path))) == count


@pytest.mark.parametrize(("body", "rule"), [(CUT, "escape"), ("return self.layer(x.data) * self.gain", "data-read")])
def test_an_assumed_backward_pass_differentiates_arguments_too(tmp_path, body, rule):
    write(tmp_path, body, method="encode")
    outcome = analyze_folder(tmp_path, assumed=(Target(("backward",), "net", "Net.encode"),))
    assert reported(outcome) == [("net.py", 10, rule)]


def test_layers_of_unknown_number_are_in_no_known_order(tmp_path):
    after = """\
        class Deep(Net):
            def __init__(self, depth):
                super().__init__(3)
                layers = []
                for _ in range(depth):
                    layers += [nn.Linear(3, 3), nn.ReLU(inplace=True)]
                self.layers = nn.Sequential(*layers)
            def forward(self, x):
                return self.layers(self.layer(x).relu()) * self.gain"""
    write(tmp_path, "return self.layer(x)", after=dedent(after))
    assert reported(analyze_folder(tmp_path)) == []


def test_a_module_that_is_passed_in_has_weights(tmp_path):
    text = "import torch\nclass Head(torch.nn.Module):\n    def __init__(self, body):\n        super().__init__()\n"
    text += (
        "        self.body = body\n    def forward(self, x):\n        y = torch.relu(self.body(x))\n        y += 1\n"
    )
    (tmp_path / "net.py").write_text(text + "        return y\n")
    assert reported(analyze_folder(tmp_path)) == [("net.py", 8, "inplace")]


def test_a_fault_is_found_after_parts_that_are_left_to_their_own_starts(tmp_path):
    after = """\
        class Deep(nn.Module):
            def __init__(self):
                super().__init__()
                self.blocks = nn.Sequential(*[Net(3) for _ in range(100)])
                self.gain = nn.Parameter(torch.ones(()))
            def forward(self, x):
                return self.blocks(x) * self.gain.item()"""
    write(tmp_path, "return self.layer(x) * self.gain", after=dedent(after))
    outcome = analyze_folder(tmp_path)
    assert (reported(outcome), outcome.partly_checked_modules) == ([("net.py", 17, "escape")], ())


@pytest.mark.parametrize(
    ("name", "second", "count"), [("EdgeLossWithLogits", "target", 1), ("LossWeights", "steps", 0)]
)
def test_a_loss_is_known_by_its_target_wherever_its_name_says_so(tmp_path, name, second, count):
    text = f"import torch\nclass {name}(torch.nn.Module):\n    def forward(self, guess, {second}):\n"
    (tmp_path / "net.py").write_text(text + f"        return (guess * guess.data * {second}).mean()\n")
    assert len(reported(analyze_folder(tmp_path))) == count


PART = """\
import torch, elsewhere
class Net(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
{}
    def forward(self, x):
        y = {}
        y /= y.norm()
        return y
"""
ARM = "\n    self.part = torch.nn.Parameter(torch.ones(1))"


@pytest.mark.parametrize(
    ("built", "used", "rules"),
    [
        (f"if width > 0:{ARM}\nelse:{ARM}", "x * self.part", ["inplace"]),
        ("self.part, _ = elsewhere.load()", "self.part.encode(x)", ["inplace"]),
        ("self.part = elsewhere.load().eval()", "self.part.encode(x)", []),
        ("self.part = elsewhere.load()\nself.part.requires_grad_(False)", "self.part.encode(x)", []),
    ],
)
def test_the_weights_of_either_arm_and_of_a_backbone_from_elsewhere_are_its_own(tmp_path, built, used, rules):
    (tmp_path / "net.py").write_text(PART.format(indent(built, " " * 8), used))
    assert [rule for *_, rule in reported(analyze_folder(tmp_path))] == rules


LIGHTNING = "lightning.LightningModule"
CARRY = "self.frozen = self.layer(x).tanh() + self.frozen\nreturn self.frozen.sum()"
IN_A_PART = "self.layer.kept = self.layer(x).tanh() + getattr(self.layer, 'kept', 0)\nreturn self.layer.kept.sum()"
BY_HAND = "self.manual_backward(self.layer(x).sum())\nself.optimizers().step()"
MANUAL = "    automatic_optimization = False\n"
MANUAL += "    def configure_optimizers(self):\n        return torch.optim.Adam(self.parameters())\n"
AT_END = "    def on_train_batch_end(self, *arguments):\n        "


@pytest.mark.parametrize(
    ("body", "after", "rule"),
    [
        (CARRY, "", "graph-reuse"),
        (CARRY, AT_END + "self.frozen = self.frozen.detach()", None),
        (IN_A_PART, "", "graph-reuse"),
        (IN_A_PART, AT_END + "self.layer.kept = self.layer.kept.detach()", None),
        (CARRY, "    def backward(self, loss, *others):\n        loss.backward(retain_graph=True)", None),
        (CARRY, "    @staticmethod\n    def backward(loss):\n        loss.backward(retain_graph=True)", None),
        (CARRY, "    def backward(self, loss, optimizer, index):\n        loss.backward()", "graph-reuse"),
        (BY_HAND, MANUAL, "step-order"),
        (BY_HAND, MANUAL + AT_END + "self.optimizers().zero_grad()", None),
    ],
)
def test_a_hook_takes_a_second_step(tmp_path, body, after, rule):
    write(tmp_path, body, base=LIGHTNING, method="training_step", after=after)
    found = [name for *_, name in reported(analyze_folder(tmp_path)) if name != "graph-leak"]
    assert found == ([rule] if rule else [])


@pytest.mark.parametrize("library", ["lightning", "pytorch_lightning"])
def test_a_script_that_only_calls_fit_is_run(tmp_path, library):
    after = f"{library}.Trainer().fit(Net(3))"
    write(tmp_path, "return self.layer(x)", base=f"{library}.LightningModule", method="training_step", after=after)
    assert [step.line for step in analyze_folder(tmp_path).sites] == [11]


def test_the_model_that_a_trainer_is_given_has_weights(tmp_path):
    body = "logits = x(**other).logits\nreturn torch.logsumexp(logits, 0) + logits.square().mean().item()"
    write(tmp_path, body, base="transformers.Trainer", method="compute_loss")
    assert reported(analyze_folder(tmp_path)) == [("net.py", 11, "escape")]


def test_a_second_rounding_is_in_the_trace_of_the_first(tmp_path):
    write(tmp_path, "y = self.layer(x).round()\ny = (y * 2).floor()\nreturn y * self.gain")
    (finding,) = analyze_folder(tmp_path).findings
    assert (finding.span.line, [step.line for step in finding.trace if "again" in step.note]) == (10, [11])


PICKS = "scores = self.layer(x)\npicked = x[scores[:, 0].argmax()] * self.gain\n"


@pytest.mark.parametrize(
    ("end", "after", "count"),
    [
        ("return picked", "", 1),
        ("return picked", "    def describe(self, x):\n        return self.layer(x)", 1),
        ("return picked", "    def compute_loss(self, x):\n        return self.layer(x).mean()", 0),
        ("return picked", "    def training_step(self, x):\n        return self.layer(x).mean()", 0),
        ("return (picked, scores) if other else picked", "", 0),
    ],
)
def test_a_layer_that_only_picks_may_learn_elsewhere(tmp_path, end, after, count):
    write(tmp_path, PICKS + end, after=after, inputs="x, other=False")
    assert [rule for *_, rule in reported(analyze_folder(tmp_path))] == ["never-learns"] * count


def test_a_dummy_loss_replaces_no_parameter(tmp_path):
    write(tmp_path, "return torch.tensor(0.0, requires_grad=True)", base=LIGHTNING, method="training_step")
    assert reported(analyze_folder(tmp_path)) == []


def test_optimizers_that_are_alternatives_do_not_clear_each_others_gradients(tmp_path):
    after = """\
    def configure_optimizers(self):
        if self.hparams.is_plain:
            return {"optimizer": torch.optim.Adam(self.parameters())}
        return Wrapper(self.parameters(), {})
class Wrapper(torch.optim.Optimizer):
    def step(self, closure=None):
        return self.inner.step(closure)"""
    write(tmp_path, "return (self.layer(x) * self.gain).sum()", base=LIGHTNING, method="training_step", after=after)
    assert reported(analyze_folder(tmp_path)) == []


@pytest.mark.parametrize(("key", "rules"), [("image", ["inplace"]), ("mask", [])])
def test_each_entry_of_a_batch_has_memory_of_its_own(tmp_path, key, rules):
    body = f"y = self.layer(x['image'])\nx[{key!r}][0] = 0\nreturn y * self.gain"
    write(tmp_path, body, inputs="x: dict[str, torch.Tensor], other=None")
    assert [rule for *_, rule in reported(analyze_folder(tmp_path))] == rules


def test_what_may_be_a_packed_sequence_has_a_field_called_data(tmp_path):
    body = """\
        y = self.layer(x)
        parts = [nn.utils.rnn.pack_padded_sequence(y, [1])]
        if x.sum() > 0:
            y = nn.utils.rnn.pack_padded_sequence(y, [1])
        if x.mean() > 0:
            parts += [y]
        return torch.cat([each.data for each in parts]) * self.gain"""
    write(tmp_path, body)
    assert reported(analyze_folder(tmp_path)) == []


@pytest.mark.parametrize(("method", "count"), [("log_prob", 0), ("rescale", 1)])
def test_what_weighs_an_unknown_likelihood_is_an_advantage(tmp_path, method, count):
    body = f"y = self.layer(x)\nreturn (other.{method}(y) * float(y[0] * self.gain)).sum() + self.gain"
    write(tmp_path, body, inputs="x, other")
    assert len(reported(analyze_folder(tmp_path))) == count


def test_a_leaf_is_met_once_however_many_joins_lead_to_it():
    leaf = Leaf()
    node = Node(leaf=leaf)
    for _ in range(12):
        node = Node((node, Node((node, Node()), choice=Arm(object(), True))), choice=Arm(object(), True))
    assert leaves_of([Tensor(Heap().new_store(()), [], frozenset(), node)]) == [leaf]


def test_named_layers_that_may_lack_their_first_are_in_no_known_order(tmp_path):
    after = """\
        from collections import OrderedDict
        class Block(Net):
            def __init__(self, count):
                super().__init__(3)
                self.units = nn.ModuleList()
                for n in range(count):
                    named = [("norm", nn.BatchNorm1d(3)), ("relu", nn.ReLU(inplace=True)), ("mix", nn.Linear(3, 3))]
                    self.units.append(nn.Sequential(OrderedDict(named if n != 0 else named[2:])))
            def forward(self, x):
                shortcut = self.layer(x)
                for unit in self.units:
                    x = unit(x) + shortcut
                return x * self.gain"""
    write(tmp_path, "return self.layer(x)", after=dedent(after))
    assert reported(analyze_folder(tmp_path)) == []
