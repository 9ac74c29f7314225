"""The classic autograd API is used inside a transform, or a derivative in a loss has no graph.

`torch.func` keeps a record of its own, and refuses `backward()`, `requires_grad_()`, `retain_grad()`, most uses of
`torch.autograd.grad` and `torch.autograd.functional`, and checkpointing. `fullgraph=True` cannot trace them,
except for checkpointing. Inside `grad`, `torch.autograd.grad` by a differentiated value does run, but without
`create_graph=True` its result is a constant and the outer gradient is silently wrong.

The same goes for a plain `backward()` of a loss that has such a derivative as a penalty, or in a residual with the
differentiated value. If the loss is made of nothing else, torch raises. Any other use, such as a step or a
perturbation, is taken for a constant on purpose, and so is an explicit `create_graph=False`.

`no_grad` does not stop a tangent, so forward mode differentiates a part that reverse mode takes for a constant.

The rest is safe outside the transform, and under `torch.compile` without `fullgraph`. Nor is a project that sets
`trace_autograd_ops` told of `backward()`, `torch.autograd.grad` or `requires_grad_()` under `fullgraph=True`. From
torch 2.13 on, `checkpoint(..., use_reentrant=False)` works under `vmap`, `jvp` and `functionalize`.

## Faulty

```py
def slope(x):
    return torch.autograd.functional.jacobian(torch.sin, x)  # hazard: autograd-call


torch.vmap(slope)(torch.zeros(4))  # raises: RuntimeError
```

## Mended

Take the inner derivative with `torch.func` too. Its transforms nest.

```py
def slope(x):
    return torch.func.jacrev(torch.sin)(x)


torch.vmap(slope)(torch.zeros(4))
```
"""

from __future__ import annotations

from tlint.vocabulary.events import AutogradCall
from tlint.vocabulary.findings import Verdict
from tlint.vocabulary.rule import Conditions, rule
from tlint.vocabulary.transforms import Level, Mode, TorchVersion

from ._advice import Advice
from ._stack import BACKWARD, FUNC, FUNC_GRADIENT, carrying, loose_export, one_graph, reached, under_func

USE_FUNC = Advice(
    "take the derivative with `torch.func.grad`, `vjp` or `jacrev`, which nest and need no `requires_grad_()`",
    "use `torch.autograd` around this call in place of `torch.func`, or call it in a loop",
)
OUTSIDE_GRAPH = Advice(
    "differentiate outside the traced function, or with `torch.func.grad`",
    "drop `fullgraph=True`, or trace only the forward pass",
)
CREATE_GRAPH = Advice(
    "pass `create_graph=True`, or use `torch.func.grad`; if you mean a constant, `.detach()` the result",
    "pass `create_graph=True` where it has that option",
)
NO_CHECKPOINT = Advice(
    "call the function directly inside the transform",
    "turn the model's gradient checkpointing off",
)
DETACH = Advice("`.detach()` the values that should be constant", "differentiate this call in reverse mode")
TRACED_ON_REQUEST = ("grad", "backward", "requires_grad")
ERRORS = (
    "backward() called inside a functorch transform",
    "You are attempting to call Tensor.requires_grad_()",
    "don't yet support saved tensor hooks",
)


@rule("TL701", "autograd-call", on=AutogradCall, errors=ERRORS)
def check(call: AutogradCall, conditions: Conditions) -> Verdict | None:
    torch = conditions.torch
    if call.call == "no_grad":
        level = reached(call, Mode.FORWARD)
        return DETACH.wrong(level, "`no_grad` does not stop a tangent", "derivative") if level else None
    if call.call in ("checkpoint", "saved_hooks"):
        level = _hooks_refused(call, torch)
        return NO_CHECKPOINT.error(level, f"`{call.op}` changes how autograd saves tensors") if level else None
    if level := _refused(call):
        return USE_FUNC.error(level, f"`{call.op}` uses classic autograd inside the transform")
    if level := _untraceable(call, torch):
        return OUTSIDE_GRAPH.error(level, f"`{call.op}` cannot be put in the graph")
    if call.call == "grad" and call.create_graph is False and (level := reached(call, *BACKWARD, by=call.value)):
        if call.frees_loss:
            return CREATE_GRAPH.error(level, f"without `create_graph=True`, `{call.op}` frees the graph of the loss")
        return CREATE_GRAPH.cut(call, level, f"`{call.op}` returns a constant without `create_graph=True`")
    return None


def _hooks_refused(call: AutogradCall, torch: TorchVersion) -> Level | None:
    allowed_from = (2, 13) if call.call == "checkpoint" else (2, 8)
    if call.reentrant or torch < allowed_from:
        return under_func(call, *FUNC)
    return under_func(call, Mode.REVERSE)


def _refused(call: AutogradCall) -> Level | None:
    level = under_func(call, *FUNC)
    if level is None or call.call not in ("grad", "functional"):
        return level
    inputs = call.inputs
    # What `grad` differentiates does require a gradient, so classic autograd can work with it.
    tracked = level.mode is Mode.REVERSE and inputs is not None and (level in inputs.carried or not inputs.certain)
    if call.call == "functional":
        return None if tracked and call.create_graph is not False else level
    if tracked:
        return None
    return under_func(call, *FUNC_GRADIENT) or carrying(call, call.value, Mode.VMAP, Mode.FUNCTIONALIZE)


def _untraceable(call: AutogradCall, torch: TorchVersion) -> Level | None:
    if call.call == "requires_grad" and (call.clears_flag or (call.inference and torch >= (2, 13))):
        return None
    if call.call == "backward" and torch >= (2, 13) and (level := loose_export(call, torch)):
        return level
    level = one_graph(call, torch)
    return None if level and "autograd" in level.settings and call.call in TRACED_ON_REQUEST else level
