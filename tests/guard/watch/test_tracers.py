"""`torch.compile`, `torch.export` and `torch.jit.trace`."""

import subprocess
import sys
import time

import pytest
import torch
from torch import nn
from torch.func import grad, hessian, jvp, vmap

from runtime_guard import GuardError, guard
from runtime_guard._private import TORCH_VERSION
from tests.guard.watch.marks import check, expect, needs_compile


def compiled(function, **options):
    torch._dynamo.reset()
    return torch.compile(function, backend="eager", **options)


@needs_compile
@expect("error")
def test_a_branch_that_breaks_a_full_graph():
    def function(x):
        if x.sum() > 0:  # hazard: control-flow
            return x.sin()
        return x

    compiled(function, fullgraph=True)(torch.ones(2))


@needs_compile
@pytest.mark.parametrize("fullgraph", [True, False])
def test_a_transform_that_fails_inside_compiled_code(fullgraph):
    def program():
        def function(x):
            if not fullgraph:
                torch._dynamo.graph_break()
            return torch.zeros(2).add_(x)  # hazard: inplace

        compiled(lambda x: vmap(function)(x), fullgraph=fullgraph)(torch.ones(3, 2))

    assert check(program, "error")[0]["transforms"] == ["compile", "vmap"]


@needs_compile
@expect("error")
def test_a_failure_in_the_python_between_two_graphs():
    @torch.compiler.disable
    def function(x):
        return x if x > 0 else -x  # hazard: control-flow

    compiled(lambda x: vmap(function)(x.sin()))(torch.ones(3))


@needs_compile
def test_a_raising_guard_raises_from_dynamos_error():
    with pytest.raises(GuardError, match="autograd-call") as raised, guard():
        compiled(lambda x: x.sum().backward(), fullgraph=True)(torch.ones(2, requires_grad=True))
    assert type(raised.value.__cause__).__name__ == "Unsupported"


@needs_compile
@expect("error")
def test_a_branch_that_breaks_an_export():
    class Net(nn.Module):
        def forward(self, x):
            return x.sin() if x.sum() > 0 else x  # hazard: control-flow

    torch.export.export(Net(), (torch.ones(2),))


@expect("wrong")
def test_what_a_trace_freezes():
    class Net(nn.Module):
        def forward(self, x):
            scale = 2 if torch.ones(()) > 0 and x.shape[0] > 1 else 3
            return x * scale if x.sum() > 0 else x  # hazard: control-flow

    torch.jit.trace(Net(), torch.ones(2))
    torch.jit.trace(lambda x: x * x.sum().item(), torch.ones(2))  # hazard: escape


@expect("wrong")
def test_a_module_is_traced_by_its_methods():
    class Net(nn.Module):
        def scaled(self, x):
            return x * x.sum().item()  # hazard: escape

    torch.jit.trace_module(Net(), {"scaled": torch.ones(2)})


@needs_compile
@pytest.mark.parametrize(
    "function",
    [
        lambda x: vmap(grad(lambda y: y.sin() * y))(x),
        lambda x: jvp(torch.sin, (x,), (x,))[1],
        lambda x: x.unflatten(0, (1, 2)),
        lambda x: hessian(lambda y: y.sin().sum())(x),
        pytest.param(
            nn.TransformerEncoderLayer(2, 1, 2, dropout=0.0).eval(),
            marks=pytest.mark.skipif(TORCH_VERSION < (2, 8), reason="Dynamo cannot trace it"),
        ),
    ],
)
def test_dynamo_traces_through_what_the_guard_has_hooked(function):
    x = torch.ones(1, 2) if isinstance(function, nn.Module) else torch.ones(2)
    with guard():
        result = compiled(function, fullgraph=True)(x)
    torch.testing.assert_close(result, function(x))


def test_attention_can_be_scripted():
    layer, x = nn.MultiheadAttention(2, 1).eval(), torch.ones(1, 2)
    with guard():
        scripted = torch.jit.script(layer)
    torch.testing.assert_close(scripted(x, x, x), layer(x, x, x))


@needs_compile
def test_a_compiled_function_is_not_compiled_again_and_the_guard_resumes_after_it():
    graphs = []
    torch._dynamo.reset()
    function = torch.compile(lambda x: x.sin(), backend=lambda graph, _: graphs.append(graph) or graph.forward)
    function(torch.ones(2))
    with pytest.raises(GuardError, match="inplace"), guard():
        function(torch.ones(2))
        torch.ones(2, requires_grad=True).exp().add_(1).sum().backward()
    assert len(graphs) == 1


@needs_compile
def test_a_mode_of_the_users_keeps_its_place():
    with guard():
        with torch.overrides.BaseTorchFunctionMode():
            compiled(lambda x: x.sin())(torch.ones(2))
        assert [type(mode).__name__ for mode in torch.overrides._get_current_function_mode_stack()] == ["Watcher"]


@needs_compile
def test_dynamo_may_be_imported_inside_the_guard_and_used_after_it(tmp_path):
    program = """
import sys, torch
from runtime_guard import guard

def compiles(function):
    try:
        torch.compile(function, fullgraph=True, backend="eager")(torch.ones(2))
    except Exception:
        return False
    return True

with guard(collect=True) as watch:
    assert "torch._dynamo" not in sys.modules
    assert compiles(lambda x: torch.vmap(torch.func.grad(torch.sin))(x))
    assert not compiles(lambda x: x if x.sum() > 0 else -x)
assert [finding["name"] for finding in watch.findings] == ["control-flow"]
assert compiles(lambda x: torch.vmap(torch.func.grad(torch.cos))(x) + torch.func.jacfwd(torch.sin)(x))
"""
    (tmp_path / "main.py").write_text(program)
    subprocess.run([sys.executable, "main.py"], cwd=tmp_path, check=True)


@needs_compile
@expect("waste")
def test_a_break_is_recorded_unless_it_is_asked_for():
    def function(x):
        torch._dynamo.graph_break()
        return x * x.sum().item()  # hazard: graph-break

    compiled(function)(torch.ones(2))


@needs_compile
def test_the_trace_of_a_break_ends_at_the_break():
    with guard() as watch:
        compiled(lambda x: x * x.sum().item())(torch.ones(2))
    assert [finding["trace"][-1]["note"] for finding in watch.findings] == ["the graph breaks here"]


@pytest.mark.skipif(TORCH_VERSION < (2, 13), reason="it was not tried on an older torch")
@expect("error")
def test_a_break_raises_where_the_program_says_so():
    def function(x):
        with torch._dynamo.error_on_graph_break(True):
            return x * x.sum().item()  # hazard: graph-break

    compiled(function)(torch.ones(2))


@needs_compile
def test_a_fifth_compilation_is_recorded_and_never_raised():
    function = compiled(lambda x, name: x + len(name))
    with guard() as watch:
        for name in "abcd":
            function(torch.ones(2), name)
        assert watch.findings == []
        function(torch.ones(2), "e")
    assert [(finding["name"], finding["effect"]) for finding in watch.findings] == [("recompile", "waste")]


@needs_compile
@expect("error")
def test_a_call_that_a_full_graph_refuses():
    def function(x):
        return x + time.time()  # hazard: graph-break

    compiled(function, fullgraph=True)(torch.ones(2))


@expect("error")
def test_a_branch_on_a_proxy():
    def function(x):
        return x if x.sum() > 0 else -x  # hazard: control-flow

    torch.fx.symbolic_trace(function)
