"""Valid programs that would exhaust a naive interpreter. Each ends, and the fault that follows it is still found."""

import textwrap

import pytest

from tests.analysis.projects import analyze_folder, reported

FAULT = "\ntorch.vmap(lambda x: x.item())(torch.ones(2))\n"
#: What code does with a value, and what must not walk all of it.
USES = """
{value: 1}, {value}, value == value, value in [value], str(value), f"{value}", "%s" % (value,), sorted([value, value])
copy.deepcopy(value), isinstance(1, value), len(value), print(value), missing(value), (lambda v: v)(value)
either = value if missing else copy.copy(value)
torch.vmap(lambda x, v: x, in_dims=(0, None))(torch.ones(2), value)
"""
VALUES = {
    "a huge list": "value = [0] * 10**9",
    "a huge range": "value = range(10**30), torch.arange(10**30)",
    "a huge power": "value = 9**9**9 + (1 << 10**12)",
    "a huge literal": f"value = 0x{'f' * 6000}",
    "a huge repeated text": "value = 'ab' * 10**12 + 'a'.center(10**12) + '%9999999999d' % 1 + f'{1:9999999999}'",
    "a text that doubles": "value = 'a'\nfor _ in [0] * 99:\n    value = f'{value}{value}' + value.replace('a', value)",
    "a number that squares": "value = 3\nfor _ in [0] * 200:\n    value = value * value + math.factorial(value)",
    "a list that doubles": "value = [1]\nfor _ in [0] * 200:\n    value += value\n    value = [*value, *value]",
    "a tuple that branches": "value = (1,)\nfor _ in [0] * 200:\n    value = (value, value)",
    "a tuple that branches widely": "value = (1,)\nfor _ in [0] * 8:\n    value = (value,) * 500",
    "a list that holds itself": "value = []\nvalue.append(value)",
    "a list that holds itself often": "value = []\nvalue.extend([value] * 500)",
    "a dict that holds itself": "value = {}\nfor key in 'abcdefghijklmnopqrstuvwxyz':\n    value[key] = value",
    "an object that holds itself": "class A: pass\nvalue = A()\nvalue.a = value",
    "a module that holds itself": "value = torch.nn.Sequential()\nvalue.a = value\nvalue.eval().parameters()",
}
PROGRAMS = {
    **{name: f"{source}\n{USES}" for name, source in VALUES.items()},
    "an endless loop": "while True:\n    pass",
    "an endless generator": "def stream():\n    while True:\n        yield from stream()\nlist(stream())",
    "endless recursion": "def down(n):\n    return down(n + 1) + down(n + 2) + down(n + 3)\ndown(0)",
    "recursion through new objects": "class A:\n    def __init__(self):\n        self.a = A()\nA()",
    "a `__getattr__` that recurses": "class A:\n    def __getattr__(self, name):\n        return self.b.c\nA().a",
    "an iterator that is another's": "class A:\n    def __iter__(self):\n        return A()\nlist(A())",
    "a function that wraps itself": "def f(): pass\nf.__wrapped__ = f\nf = functools.wraps(f)(f)\nf.__name__",
    "a deep chain of calls": "".join(f"def f{n}():\n    f{n + 1}()\n" for n in range(300)) + "f0()",
    "calls that fan out": "".join(f"def f{n}():\n    f{n + 1}(), f{n + 1}()\n" for n in range(60)) + "f0()",
    "undecided recursion that may hold a transform": "def compile(n):\n"
    + "".join(f"    if missing:\n        compile(n * 20 + {k})\n" for k in range(6))
    + "compile(1)",
    "a module that is given no parameters": "torch.func.functional_call(torch.nn.ReLU(), (), torch.ones(2))",
    "many undecided branches": "x = 0\n" + "if missing:\n    x = [x]\n" * 200,
    "a long chain of `elif`s": "if missing == 0:\n    x = 0\n" + "elif missing:\n    x = 1\n" * 500,
    "a long condition": "x = " + " or ".join(["missing"] * 200),
    "a long chain of comparisons": "x = " + "1 < (" * 40 + "missing" + ") < 2" * 40,
    "a deep hierarchy": "class C0: pass\n" + "".join(f"class C{n + 1}(C{n}): pass\n" for n in range(100)) + "C100().a",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_analysis_ends_and_goes_on(name, tmp_path):
    source = f"import copy, functools, math, torch\n{textwrap.dedent(PROGRAMS[name])}{FAULT}"
    (tmp_path / "main.py").write_text(source)
    assert reported(analyze_folder(tmp_path)) == [("main.py", source.count("\n"), "escape")]


def test_work_past_the_budget_is_cut_off_and_listed(tmp_path):
    loops = "".join(f"{' ' * depth}for _ in range(30):\n" for depth in range(1, 13))
    (tmp_path / "steps.py").write_text(f"import torch\ndef run(x):\n{loops}{' ' * 13}y = 1\n torch.vmap(abs)(x)\n")
    outcome = analyze_folder(tmp_path)
    assert reported(outcome) == []
    assert "cut off, since it took too many steps" in outcome.unchecked[0].note


@pytest.mark.parametrize(("guard", "is_reported"), [("torch.compiler.is_compiling()", False), ("False", True)])
def test_a_guard_that_lies_too_deep_to_follow_may_be_the_test_for_the_transform(tmp_path, guard, is_reported):
    for depth in range(15):
        tests = "".join(f"{'    ' * n}    if options[{n}]:\n" for n in range(depth))
        (tmp_path / f"depth{depth}.py").write_text(f"""import torch
def is_traced():
    return {guard}
def is_full(x, is_fast):
    if is_fast and is_traced():
        return False
    if is_fast and x.all():
        return True
def is_empty(x, is_fast):
    if is_fast and is_traced():
        return False
    return is_fast and x.any()
def step(x, options):
{tests}{"    " * depth}    is_full(x, options[99]), 1 if is_empty(x, options[99]) else 0
    return x
def ship(x: torch.Tensor, options):
    return torch.compile(lambda x: step(x, options), fullgraph=True)(x)
""")
    assert bool(reported(analyze_folder(tmp_path))) == is_reported
