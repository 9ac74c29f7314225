import pytest

MODULE = "class f(torch.nn.Module):\n"
OPTION = """
    class f(torch.nn.Module):
        def __init__(self, scaled=False):
            super().__init__()
            self.scaled = scaled
        def forward(self, x):
            return x / x.max().item() if self.scaled else x
"""
RUNNING_MEAN = """
    class f(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 3)
            self.register_buffer("mean", torch.zeros(3))
        def forward(self, x):
            h = self.layer(x).tanh()
            self.mean = 0.9 * self.mean + 0.1 * h{}.mean(0)
            return h - self.mean
"""
FUNCTION = """
    class f(torch.autograd.Function):
        @classmethod
        def forward(cls, ctx, x, times=2):
            return x * times
        @classmethod
        def backward(cls, ctx, gradient):
            return gradient * 2, None
"""
SOFT_LABELS = """
    def f(x, target, are_labels=False):
        if are_labels:
            target = torch.nn.functional.one_hot(target, 3)
        weight = target.sum(0).reciprocal()
        weight[weight.isinf()] = 0
        return x * weight
"""
TEXT_MEMBER = """
    import enum
    class Norm(str, enum.Enum):
        NONE = "none"
    def f(x: torch.Tensor):
        return x if Norm(Norm.NONE.strip()) == "none" and Norm.NONE.upper() == "NONE" else x.item()
"""
OPS = """
    def unit(v: torch.Tensor):
        return v if v.norm() < 1e-8 else v / v.norm()

    def twice(v):
        return 2 * unit(v)

    def double(v):
        return 2 * v

    def through(f, v: torch.Tensor):
        return f(v)

    def version() -> str:
        return "1"

    def _hidden(v):
        return v
"""


@pytest.fixture
def geo(library):
    library.write("geo/__init__.py", "from ._ops import *\nfrom ._ops import double as doubled\nfrom .nets import Net")
    library.write("geo/_ops.py", OPS)
    net = "class Net(torch.nn.Module):\n  def forward(self, x): return x\n  def encode(self, x): return x * x.data"
    library.write("geo/nets.py", f"from ._ops import unit\n{net}\n  def reset(self): pass\nclass Config: pass")
    library.write("geo/tests/test_ops.py", "def test_unit(x): return x")
    return library


def test_each_public_name_has_one_row_under_its_shortest_path(geo):
    cells = geo.cells("geo")
    names = ["Net", "Net.encode", "double", "through", "twice", "unit", "version"]
    columns = ["backward", "vmap", "grad", "jvp", "fullgraph", "export"]
    assert list(cells) == [(f"geo:{name}", column) for name in names for column in columns]
    assert cells["geo:Net", "vmap"]["aliases"] == ["geo.nets:Net"]
    assert ("geo._ops:unit", "vmap") in geo.cells("geo/_ops.py", "--transform", "vmap")


def test_verdicts(geo):
    cells = geo.cells("--transform", "vmap,backward,vmap(grad)")
    assert cells == geo.cells("--transform", "vmap,backward,vmap(grad)")  # From the cache.
    under_vmap = {target[4:]: cell["verdict"] for (target, name), cell in cells.items() if name == "vmap"}
    assert under_vmap == {
        **dict.fromkeys(["Net", "double"], "passes"),
        **dict.fromkeys(["Net.encode", "twice", "unit"], "fails"),
        **dict.fromkeys(["through", "version"], "unknown"),
    }
    assert [(each["path"], each["line"]) for each in cells["geo:twice", "vmap"]["findings"]] == [("geo/_ops.py", 3)]
    assert [cells["geo:unit", name]["verdict"] for name in ("backward", "vmap(grad)")] == ["passes", "fails"]
    assert "cannot follow a call of the parameter `f`" in cells["geo:through", "backward"]["reason"]


@pytest.mark.parametrize(
    ("transform", "verdict", "source"),
    [
        ("vmap", "fails", "def f(x, mode='l2'):\n  return x / x.max().item() if mode == 'peak' else x"),
        ("vmap", "fails", "def f(x, w: torch.Tensor | None = None):\n  return x if w is None else x * w.item()"),
        ("vmap", "fails", "def f(x, n: int | None = None):\n  return x if n is None or x.max() > n else -x"),
        ("vmap", "fails", "def f(xs: list[torch.Tensor]):\n  return xs[0] * xs[1].item()"),
        ("vmap", "fails", "class f:\n  def __init__(self, p):\n    self.m = torch.eye(4)\n    self.m[:3, 3] = p.neg()"),
        ("vmap", "passes", "def g(x, s): return x if s > 0 else -x\ndef f(x, s):\n  return g(x, s=s)"),
        ("vmap", "passes", "def f(x, width):\n  assert width > 0\n  return x * math.exp(-width)"),
        ("vmap", "passes", "def f(x, index: torch.Tensor):\n  return x.new_zeros(int(index.max()) + 1) + x[index]"),
        ("vmap", "passes", "def f(x: torch.Tensor, mask: torch.BoolTensor):\n  return x[mask]"),
        ("export", "fails", "def f(x, index: torch.Tensor):\n  return x if index.max() > 2 else -x"),
        ("grad", "passes", "def f(x, sigma: float):\n  return x * math.exp(sigma)"),
        ("grad", "unknown", "def f(sigma: float):\n  return torch.tensor(math.exp(sigma))"),
        ("backward", "fails", "def f(x, t: torch.Tensor | float = 1.0):\n  return (x * t).sum() * torch.tensor(t)"),
        ("backward", "fails", "def f(x, y):\n  return ((x * 255).round() - y).square().mean().add(1).log10().neg()"),
        ("backward", "fails", "def f(x, y):\n  return torch.nn.functional.mse_loss(x.round(), y)"),
        ("backward", "fails", "def f(x, w):\n  return torch.conv2d((x * 255).byte().float() / 255, w)"),
        ("backward", "passes", "def f(x):\n  return x.round().sum()"),
        ("backward", "unknown", "import absent\ndef f(x):\n  return absent.g(x.byte()) / 255"),
        ("backward", "passes", "def f(x):\n  return (x * 255).round().clamp(0, 255) / 255"),
        ("backward", "unknown", "def f(sigma):\n  return torch.ones(math.ceil(3 * sigma)) / sigma"),
        ("backward", "fails", MODULE + "  def __init__(self, q: torch.Tensor):\n    self.q = torch.nn.Parameter(q)"),
        ("backward", "fails", OPTION),
        ("backward", "fails", "def f(x, gamma=2.0):\n  return (1 - x.sigmoid()) ** gamma"),
        ("backward", "passes", "def f(x, gamma=2.0):\n  assert gamma >= 1\n  return (1 - x.sigmoid()).pow(gamma)"),
        ("backward", "passes", "def f(x, gamma=2.0):\n  return (1 - x.sigmoid() + 1e-8) ** gamma"),
        ("backward", "passes", FUNCTION),
        ("vmap", "fails", FUNCTION),
        ("backward", "unknown", "import numpy as np\ndef f(h):\n  h = np.array(h)\n  return torch.tensor(h[None, :])"),
        ("backward", "passes", "def f(x, h):\n  h = h[::-1]\n  return x * torch.tensor(h[None, :])"),
        ("backward", "fails", RUNNING_MEAN.format("")),
        ("backward", "passes", RUNNING_MEAN.format(".detach()")),
        ("backward", "passes", "def f(x, sigma):\n  return x.square() / float(2 * sigma**2)"),
        ("backward", "fails", SOFT_LABELS),
        ("jit.trace", "fails", "def f(index: torch.Tensor):\n  return int(index.max()) + 1"),
        ("vmap", "passes", TEXT_MEMBER),
        ("backward", "unknown", "def f(x):\n  raise NotImplementedError"),
        ("backward", "unknown", "def f(x):\n  print(x.shape)"),
        ("backward", "unknown", "import absent\ndef f(x):\n  return absent.g(x)"),
        ("vmap", "passes", "def f(x):\n  return x * x.sum().item()  # noqa: TL501"),
    ],
)
def test_made_up_arguments(library, transform, verdict, source):
    library.write("ops.py", source)
    assert library.cells("--transform", transform)["ops:f", transform]["verdict"] == verdict


def test_a_method_of_a_value_is_transformed_in_what_the_value_holds(library):
    source = """
        class _Group:
            def matrix(self):
                return self._matrix()
        class Angle(_Group):
            def __init__(self, theta: torch.Tensor | None = None, turns: torch.Tensor | None = None):
                if (theta is None) == (turns is None):
                    raise ValueError("give one of them")
                self.theta = theta if turns is None else turns * math.tau
            def _matrix(self):
                out = torch.zeros(2)
                out[0] = self.theta
                return out
    """
    library.write("ops.py", source)
    assert [cell["verdict"] for cell in library.cells("--transform", "vmap").values()] == ["passes", "fails"]


def test_the_terminal_ranks_the_failing_lines(geo):
    lines = geo.audit("--transform", "vmap").stdout.splitlines()
    assert ["twice", "fails", "[1]"] in map(str.split, lines)
    first = lines.index("Failing lines, by the cells that each breaks:") + 1
    assert "[1] geo/_ops.py:3:" in lines[first] and "2 cells, under vmap" in lines[first + 1]
    assert lines[-1].startswith("6 targets: 2 passing, 3 failing and 1 unknown cells. Not shown: 1 function")


def test_a_module_with_weights_and_no_input_has_a_whole_row(library):
    init = "  def __init__(self):\n    super().__init__()\n    self.w = torch.nn.Parameter(torch.ones(3))\n"
    library.write("ops.py", f"{MODULE}{init}  def forward(self): return 2 * self.w\ndef g(x): return 2 * x")
    rows = [line.split() for line in library.audit("--transform", "backward,vmap").stdout.splitlines()]
    assert rows[1:3] == [["f", "passes", "unknown"], ["g", "passes", "passes"]]
    assert ["1", "it", "takes", "no", "tensor"] in rows


def test_markdown_keeps_names_as_text(library):
    library.write("a|b*.py", "def f_(x):\n  return x * x.item()")
    lines = library.audit("--transform", "vmap", "--output-format", "markdown").stdout.splitlines()
    assert lines[:3] == ["| target | vmap |", "| --- | --- |", r"| a\|b\*:f\_ | fails \[1\] |"]
    assert lines[4].startswith(r"1. a\|b\*.py:3: `.item()`")


@pytest.mark.parametrize(
    ("promise", "status", "words"),
    [
        ("vmap:geo:double*", 0, ""),
        ("hessian:geo:unit", 0, ""),
        ("vmap:geo:v*", 0, ""),
        ("vmap:geo.nets:*", 1, "broken promise: geo:Net.encode fails under vmap"),
        ("grad:geo:through", 1, "geo:through is unknown under grad"),
        ("vmap:geo:dobule", 2, "`vmap:geo:dobule` matches no public function"),
    ],
)
def test_promises(geo, promise, status, words):
    geo.write("tlint.toml", f'promises = ["{promise}"]')
    result = geo.audit("geo")
    assert (result.exit_code, words in result.stderr) == (status, True)


def test_wrong_calls(library):
    assert "did you mean `vmap`" in library.audit("--transform", "vamp").stderr
    assert "no public function" in library.audit().stderr


def test_a_syntax_error_inside_a_function(library):
    library.write("broken.py", "def good(x):\n  return 2 * x\ndef bad(x):\n  return x +")
    library.write("ops.py", "def f(x):\n  return 2 * x")
    result, cells = library.audit("--transform", "vmap"), library.cells("--transform", "vmap")
    assert (result.exit_code, result.stderr) == (1, "error: broken.py:5: syntax error: invalid syntax\n")
    assert [cell["verdict"] for cell in cells.values()] == ["unknown", "unknown", "passes"]
    assert cells["broken:good", "vmap"]["reason"] == "broken.py:5: syntax error: invalid syntax"
