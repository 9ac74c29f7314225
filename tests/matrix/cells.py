"""Turns each cell of a measured table into a program of its own."""

import ast
import csv
import re
import textwrap
from pathlib import Path

HERE = Path(__file__).parent
VERSIONS = ("2.0", "2.4", "2.8", "2.13", "2.16")

SUMMED = "lambda v: f(v).sum()"
COMPILED = "torch.compile(f, fullgraph=True, backend='aot_eager')"
MODULE = "class Net(nn.Module):\n    def forward(self, x):\n        return f(x)"
CALLS = {
    "vmap": "torch.func.vmap(f)(xs)",
    "grad": f"torch.func.grad({SUMMED})(x0)",
    "jacrev": "torch.func.jacrev(f)(x0)",
    "jvp": "torch.func.jvp(f, (x0,), (torch.ones(3),))",
    "jacfwd": "torch.func.jacfwd(f)(x0)",
    "hessian": f"torch.func.hessian({SUMMED})(x0)",
    "vmap_grad": f"torch.func.vmap(torch.func.grad({SUMMED}))(xs)",
    "functionalize": "torch.func.functionalize(f)(x0)",
    "backward": "x0.requires_grad_()\ntorch.autograd.grad(f(x0).sum(), x0)",
    "fullgraph": f"{COMPILED}(x0)",
    "fullgraph_inference": f"with torch.inference_mode():\n    {COMPILED}(x0.clone())",
    "export": f"{MODULE}\ntorch.export.export(Net(), (x0,))",
    "jit_trace": "torch.jit.trace(f, x0)",
}
#: What `probes.state` makes. A program holds only the part that its probe uses.
STATE = {
    "buf": "torch.ones(3)",
    "count": "torch.zeros(())",
    "lin": "nn.Linear(3, 2)",
    "lazy": "nn.LazyLinear(2)",
    "warm": "nn.LazyLinear(2)\nwarm(torch.ones(3))",
    "bn": "nn.BatchNorm1d(1)",
    "bn_eval": "nn.BatchNorm1d(1).eval()",
    "bn_nostats": "nn.BatchNorm1d(1, track_running_stats=False)",
    "lstm": "nn.LSTM(3, 2)",
}
INPUTS = "xs = torch.tensor([[0.7, -1.2, 0.4], [-0.3, 0.9, 1.6]])\nx0 = torch.tensor([0.7, -1.2, 0.4])"
#: Cells whose outcome has another cause than the probe's pattern.
BESIDE_THE_POINT = {
    # It depends on the dtype.
    *(("lstm", transform) for transform in ("jvp", "jacfwd", "hessian", "vmap_grad")),
    # It fails only when the exported program is run.
    ("data_read_shape_only", "export"),
    # The probe's own `.detach()` stops the gradient.
    ("numpy", "backward"),
    ("data_write_captured_from_input", "backward"),
    # A traced function may not capture parameters, whatever it does with them.
    *((probe, "jit_trace") for probe in ("lazy_warmed", "lazy_first_call_inside", "lstm", "backward", "autograd_grad")),
    *((probe, "jit_trace") for probe in ("batch_norm_train", "batch_norm_eval", "batch_norm_nostats")),
}
NODES = ast.parse((HERE / "probes.py").read_text("utf-8")).body


def measured(version):
    """Map each probe and transform to `ok`, `error`, `wrong` or `crash`."""
    with (HERE / f"torch-{version}.tsv").open(encoding="utf-8") as table:
        return {
            (row["probe"], transform): row[transform].lower()
            for row in csv.DictReader(table, delimiter="\t")
            for transform in CALLS
            if row[transform] != "-" and (row["probe"], transform) not in BESIDE_THE_POINT
        }


def program(probe, transform):
    function = next(node for node in NODES if getattr(node, "name", "") == f"p_{probe}")
    body = textwrap.indent(ast.unparse(function.body), "    ")
    imports = [ast.unparse(node) for node in NODES if isinstance(node, ast.Import | ast.ImportFrom)]
    classes = [ast.unparse(node) for node in NODES if isinstance(node, ast.ClassDef) and node.name in body]
    state = [f"{name} = {STATE[name]}" for name in dict.fromkeys(re.findall(r"\bs\.(\w+)", body))]
    definition = "def f(x):\n" + re.sub(r"\bs\.", "", body)
    return "\n".join([*imports, *classes, *state, definition, INPUTS, CALLS[transform], ""])
