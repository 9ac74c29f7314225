"""Dynamo cannot put something into the graph.

`torch.compile` then ends the graph, runs the line in Python and begins another. The result is right, but nothing is
fused across the break. A break in a loop or a `try` leaves the whole function uncompiled, so that function's later
breaks are reported once this one is mended. A graph breaks at `.item()`, `float()` and `.tolist()`, at a branch on a
tensor, at a result whose shape depends on values, at `nn.LSTM`, `nn.GRU` and `nn.RNN`, and at calls such as `print`,
logging, `warnings.warn` and the clock. With `fullgraph=True` such a call raises, and so do `graph_break()` and a
function under `torch.compiler.disable`; other rules report the other errors of `fullgraph=True`. Under
`error_on_graph_break(True)`, every break raises.

It is safe behind `torch.compiler.is_compiling()`, inside a custom operator, and where the code asks for the break.
A project that sets `capture_scalar_outputs`, `capture_dynamic_output_shape_ops`, `reorderable_logging_functions`,
`ignore_logger_methods`, `allow_rnn` or `trace_autograd_ops` is not told of the breaks that those remove. Nothing is
reported of a call under `set_stance("force_eager")` or `torch._dynamo.config.disable`.

`--unsafe-fixes` puts `is_compiling()` before logging, and `torch.where` in place of a branch that only picks a tensor.

## Faulty

```py
graphs = []


def scale(x):
    y = x.sin()
    return y / y.max().item()  # hazard: graph-break waste


torch.compile(scale, backend=lambda graph, inputs: graphs.append(graph) or graph)(torch.ones(2))
assert len(graphs) == 1  # raises: AssertionError
```

## Mended

Keep the value a tensor, and move logging out of the compiled function.

```py
def scale(x):
    y = x.sin()
    return y / y.max()


torch.compile(scale, backend="eager", fullgraph=True)(torch.ones(2))
```
"""

from __future__ import annotations

from tlint.vocabulary.capture_events import Untraceable
from tlint.vocabulary.events import Branch, DynamicShape, Escape, LimitedOperator
from tlint.vocabulary.findings import Fix, Verdict
from tlint.vocabulary.rule import Conditions, rule
from tlint.vocabulary.scenes import Scene
from tlint.vocabulary.transforms import Level, Mode, TorchVersion

from .._advice import Advice
from .._editing import Call, ends_line, indentation_of, replacing
from .._fix_branch import choose_with_where
from .._stack import (
    RECURRENT,
    SCALARS,
    carrying,
    fullgraph,
    is_given_subscript,
    loose_export,
    one_graph,
    strict_export,
    under,
)

Cause = Untraceable | Escape | Branch | DynamicShape | LimitedOperator
_LOGGING = ("print", "warn", "debug", "info", "warning", "error", "exception", "critical", "log")
_OUTSIDE = "call it outside the compiled function, or mark the break as meant with `torch.compiler.disable`"

NOT_WHILE_COMPILING = Advice(
    "put it behind `if not torch.compiler.is_compiling():`, or move it out of the compiled function",
    "turn its logging off, or add the function to `torch._dynamo.config.reorderable_logging_functions`",
)
MOVE_OUT = Advice("do it outside the compiled function, and pass in what it gives", _OUTSIDE)
REWRITE = Advice("write it with tensor operations, or move it out of the compiled function", _OUTSIDE)
ALLOW_BREAKS = Advice(
    "drop `fullgraph=True`, or wrap the function in a `torch.library.custom_op`", "drop `fullgraph=True`"
)
KEEP_TENSOR = Advice(
    "keep the value a tensor, or take a size from an argument; or set `torch._dynamo.config.capture_scalar_outputs`",
    "pass the size if it takes one, or set `torch._dynamo.config.capture_scalar_outputs`",
)
CHOOSE = Advice("compute both branches and choose with `torch.where`, or use `torch.cond`", _OUTSIDE)
CHECK = Advice("check with `torch._assert_async`, or behind `if not torch.compiler.is_compiling():`", _OUTSIDE)
FIXED_SHAPE = Advice(
    "keep the shape fixed with `torch.where`, or set `torch._dynamo.config.capture_dynamic_output_shape_ops`",
    "set `torch._dynamo.config.capture_dynamic_output_shape_ops`",
)
CELL = Advice("loop over a cell such as `nn.LSTMCell`, or compile the layers around it", _OUTSIDE)


def fix(event: Cause, scene: Scene) -> Fix | None:
    return choose_with_where(event, scene) if isinstance(event, Branch) else _skip_when_compiling(scene)


def _skip_when_compiling(scene: Scene) -> Fix | None:
    call, statement = Call.of(scene.code), scene.code.parent
    if not (call and call.member in _LOGGING and statement and statement.kind == "statement" and scene.torch):
        return None
    indent = indentation_of(statement)
    if indent is None or "\t" in indent or "\n" in statement.text or not ends_line(statement):
        return None
    text = f"if not {scene.torch}.compiler.is_compiling():\n{indent}    {statement.text}"
    return replacing(scene, "skip it while compiling", statement, text, safe=False)


@rule("TL1101", "graph-break", on=(Untraceable, Escape, Branch, DynamicShape, LimitedOperator), fix=fix)
def check(event: Cause, conditions: Conditions) -> Verdict | None:
    if isinstance(event, Untraceable):
        return _untraceable(event, conditions.torch)
    level = under(event, Mode.COMPILE)
    if not level or one_graph(event, conditions.torch) or under(event, Mode.EXPORT):
        return None
    cause = None if carrying(event, event.value, Mode.VMAP) else _cause(event, level, conditions.torch)
    return _break(event, level, *cause) if cause else None


def _break(event: Cause, level: Level, advice: Advice, what: str) -> Verdict:
    if event.breaks_raise:
        return advice.error(level, f"{what}, and `error_on_graph_break` is on")
    return advice.waste(level, what, "the graph breaks")


def _untraceable(call: Untraceable, torch: TorchVersion) -> Verdict | None:
    compiler = under(call, Mode.COMPILE)
    settings = compiler.settings if compiler else frozenset()
    if call.kind in settings:
        return None
    advice = {"logging": NOT_WHILE_COMPILING, "request": ALLOW_BREAKS}.get(call.kind, MOVE_OUT)
    what = f"`{call.op}` cannot be put into a graph"
    if call.kind == "seen":
        advice, what = REWRITE, f'Dynamo reports "{call.op}"'
    tracers = {"fullgraph": fullgraph(call), "strict": strict_export(call, torch), "export": loose_export(call, torch)}
    if level := next((level for name, level in tracers.items() if level and name in call.refused_by), None):
        return advice.error(level, what)
    breaks = "compile" in call.refused_by or (call.kind == "request" and call.breaks_raise)
    if compiler and breaks and not (fullgraph(call) or under(call, Mode.EXPORT)):
        return _break(call, compiler, REWRITE if call.kind == "request" else advice, what)
    return None


def _cause(
    event: Escape | Branch | DynamicShape | LimitedOperator, level: Level, torch: TorchVersion
) -> tuple[Advice, str] | None:
    if isinstance(event, Escape):
        return _read(event, level, torch)
    if isinstance(event, Branch):
        if event.form == "assert" or (event.form == "extremum" and "sorted" not in event.op):
            return None  # Dynamo rewrites these.
        return CHECK if event.only_checks else CHOOSE, f"`{event.op}` needs a tensor's value"
    if isinstance(event, DynamicShape):
        if "shapes" in level.settings and not event.operator.endswith("one_hot"):
            return None
        subject = "a boolean index" if event.operator == "mask" else f"`{event.op}`"
        return FIXED_SHAPE, f"{subject} gives a shape that depends on values"
    if event.operator in RECURRENT and "recurrent" not in level.settings:
        return CELL, f"Dynamo does not trace `{event.op}`"
    return None


def _read(escape: Escape, level: Level, torch: TorchVersion) -> tuple[Advice, str] | None:
    route = escape.route
    if route == "print":
        return None if "logging" in level.settings else (NOT_WHILE_COMPILING, "`print` cannot be put into a graph")
    if route in ("numpy", "format", "pointer") or is_given_subscript(escape, level, torch):
        return None
    if route == "tolist" and escape.integral is not False and (torch < (2, 13) or "scalars" in level.settings):
        return None
    if route in SCALARS and "scalars" in level.settings:
        return None
    subject = "using a tensor as a number" if route in ("index", "size", "slice", "subscript") else f"`{escape.op}`"
    return KEEP_TENSOR, f"{subject} needs a tensor's value"
