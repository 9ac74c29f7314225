"""Questions about an event's transform stack. Each answer is the innermost layer that fits, or `None`.

Versions are compared only with the measured ones (2.4, 2.8, 2.13 and 2.16), so any other behaves as the nearest
older one.
"""

from __future__ import annotations

from collections.abc import Iterator

from tlint.vocabulary.events import Event
from tlint.vocabulary.transforms import Layer, Mode, Operand, TorchVersion

BACKWARD = (Mode.REVERSE, Mode.AUTOGRAD)
GRADIENT = (*BACKWARD, Mode.FORWARD)
FUNC_GRADIENT = (Mode.REVERSE, Mode.FORWARD)
FUNC = (*FUNC_GRADIENT, Mode.VMAP, Mode.FUNCTIONALIZE)


def layers(event: Event, *modes: Mode) -> Iterator[Layer]:
    """Yield the layers of these modes, innermost first."""
    return (layer for layer in reversed(event.stack) if layer.mode in modes)


def under(event: Event, *modes: Mode) -> Layer | None:
    return next(layers(event, *modes), None)


def carrying(event: Event, value: Operand, *modes: Mode) -> Layer | None:
    return next((layer for layer in layers(event, *modes) if layer in value.carried), None)


def reached(event: Event, *modes: Mode, by: Operand | None = None) -> Layer | None:
    """Find a layer whose result is known to depend on the event, and which carries `by` if that is given."""
    if not event.reaches_result:
        return None
    returned = event.stack if event.result_of is None else event.result_of
    fitting = (layer for layer in layers(event, *modes) if by is None or layer in by.carried)
    return next((layer for layer in fitting if layer in returned), None)


def func_layers(event: Event, *modes: Mode) -> Iterator[Layer]:
    """Yield the layers that wrap tensors. `linearize` and `forward_ad` do not: they use plain dual tensors."""
    return (layer for layer in layers(event, *modes) if layer.name not in ("linearize", "forward_ad"))


def under_func(event: Event, *modes: Mode) -> Layer | None:
    return next(func_layers(event, *modes), None)


def linearizing(event: Event) -> Layer | None:
    return next((layer for layer in layers(event, Mode.FORWARD) if layer.name == "linearize"), None)


def capturing(event: Event, value: Operand, *modes: Mode) -> Layer | None:
    return next((layer for layer in func_layers(event, *modes) if layer in value.captured), None)


def wrapper(event: Event, value: Operand) -> Layer | None:
    """Find the layer whose wrapper Python holds, which is the first to see what is done to the tensor.

    `vmap` wraps only what it batches. The others wrap all that they receive or compute.
    """
    for layer in func_layers(event, *FUNC):
        if layer in value.carried or (layer.mode is not Mode.VMAP and layer not in value.captured):
            return layer
    return None


def bare_batch(event: Event, value: Operand) -> Layer | None:
    """Find a `vmap` that batches the value with no other transform's wrapper around it."""
    layer = wrapper(event, value)
    return layer if layer and layer.mode is Mode.VMAP else None


def is_wrapped_by(event: Event, value: Operand, *modes: Mode) -> bool:
    layer = wrapper(event, value)
    return layer is not None and layer.mode in modes


def hidden_batch(event: Event, value: Operand) -> Layer | None:
    """Find a `vmap` that batches the value inside a gradient transform's wrapper, as in `vmap(grad(f))`."""
    return carrying(event, value, Mode.VMAP) if is_wrapped_by(event, value, *FUNC_GRADIENT) else None


def differentiating_twice(event: Event, value: Operand) -> Layer | None:
    """Find a layer that takes the gradient of a backward pass through the event."""
    carriers = (layer for layer in layers(event, *GRADIENT) if layer in value.carried)
    innermost = next(carriers, None)
    if not (event.reaches_result and innermost and innermost.mode in BACKWARD):
        return None
    returned = event.stack if event.result_of is None else event.result_of
    return next((layer for layer in carriers if layer.mode in BACKWARD and layer in returned), None)


def outgrowing(event: Event, target: Operand, *written: Operand) -> Layer | None:
    """Find a `vmap` that batches something written, and is known not to batch the target."""
    if not target.certain or is_wrapped_by(event, target, Mode.FUNCTIONALIZE):
        return None  # `functionalize` makes a new tensor and writes nothing.
    lacking = (layer for layer in layers(event, Mode.VMAP) if layer not in target.carried)
    return next((layer for layer in lacking if any(layer in value.carried for value in written)), None)


def encloses(event: Event, outer: Layer, inner: Layer) -> bool:
    return event.stack.index(outer) < event.stack.index(inner)


def sees_compiled(event: Event, layer: Layer) -> bool:
    """Tell whether Dynamo rewrites the operation, such as a NumPy call, before the layer sees it."""
    compilers = layers(event, Mode.COMPILE)
    return any(layer.mode is Mode.AUTOGRAD or encloses(event, compiler, layer) for compiler in compilers)


def fullgraph(event: Event) -> Layer | None:
    return next((layer for layer in layers(event, Mode.COMPILE) if layer.fullgraph), None)


def strict_export(event: Event, torch: TorchVersion) -> Layer | None:
    """Find an export that Dynamo traces, as it does by default before torch 2.8."""
    layer = under(event, Mode.EXPORT)
    return layer if layer and (torch < (2, 8) if layer.fullgraph is None else layer.fullgraph) else None


def loose_export(event: Event, torch: TorchVersion) -> Layer | None:
    """Find an export that runs the Python code itself, on tensors that have no values."""
    return None if strict_export(event, torch) else under(event, Mode.EXPORT)


def one_graph(event: Event, torch: TorchVersion) -> Layer | None:
    """Find a layer under which Dynamo must trace everything."""
    return fullgraph(event) or strict_export(event, torch)


def is_graph_input(value: Operand, layer: Layer) -> bool:
    """Tell whether the value is older than a tracer, which takes it from its arguments or from around it."""
    return layer in value.input_of or layer in value.captured


def is_symbolic(value: Operand, layer: Layer) -> bool:
    """Tell whether a tracer is known to lack the values. It may fold a constant that is made inside it."""
    return layer in value.carried or is_graph_input(value, layer)


def is_functionalized_for(event: Event, layer: Layer) -> bool:
    """Tell whether the layer sees an out-of-place operator in place of a write."""
    return any(encloses(event, layer, inner) for inner in layers(event, Mode.FUNCTIONALIZE))
