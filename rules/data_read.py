"""`.data` is read from a tensor that a transform follows.

`.data` gives the tensor's values without its history. A gradient transform or a backward pass takes them for a
constant and returns a wrong gradient with no error, and `jit.trace` stores the example's values in the graph.
`vmap` raises (torch 2.0 crashes), and so does `torch.export` from torch 2.8 on. Under `torch.compile` and
`functionalize` it works today but has broken before, so it is `fragile`.

It is safe on a tensor that the transform does not follow, such as a captured constant (except under
`torch.export`), and under a gradient transform when the values are only logged or only the shape is used.

## Faulty

```py
def loss(w):
    return (w.data * w).sum()  # hazard: data-read


assert torch.func.grad(loss)(torch.ones(2)).tolist() == [2, 2]  # raises: AssertionError
```

## Mended

Use the tensor itself. Where you do mean a constant, `.detach()` says so and works under every transform.

```py
def loss(w):
    return (w * w).sum()


assert torch.func.grad(loss)(torch.ones(2)).tolist() == [2, 2]
```
"""

from __future__ import annotations

from tlint.vocabulary.events import DataRead
from tlint.vocabulary.findings import Verdict
from tlint.vocabulary.rule import Conditions, rule
from tlint.vocabulary.transforms import Mode, TorchVersion

from ._advice import Advice
from ._stack import GRADIENT, bare_batch, carrying, is_wrapped_by, reached, under

DROP_DATA = Advice(
    "drop `.data`; if you mean a constant, use `.detach()`",
    "keep this call out of the transform, or override the method with one that does not read `.data`",
)


@rule("TL101", "data-read", on=DataRead)
def check(read: DataRead, conditions: Conditions) -> Verdict | None:
    return _refused(read, conditions.torch) or _cut(read) or _doubtful(read, conditions.strict)


def _refused(read: DataRead, torch: TorchVersion) -> Verdict | None:
    early = torch < (2, 4)
    if (layer := bare_batch(read, read.value)) and (read.uses_values or not early):
        return DROP_DATA.failure(layer, "a batched tensor has no `.data`", crashes=early)
    if torch >= (2, 8) and read.uses_values and (layer := under(read, Mode.EXPORT)):
        return DROP_DATA.error(layer, "`.data` gives a tensor that the graph does not know")
    return None


def _cut(read: DataRead) -> Verdict | None:
    if not read.uses_values or is_wrapped_by(read, read.value, Mode.FUNCTIONALIZE):
        return None  # `.data` copies only the wrapper of `functionalize`, and the history lies inside it.
    if layer := reached(read, *GRADIENT, by=read.value):
        return DROP_DATA.wrong(layer, "`.data` turns a differentiated value into a constant", "gradient")
    if layer := reached(read, Mode.TRACE, by=read.value):
        return DROP_DATA.wrong(layer, "`.data` stores the example's values in the graph", "result for other inputs")
    return None


def _doubtful(read: DataRead, strict: bool) -> Verdict | None:
    if layer := carrying(read, read.value, Mode.COMPILE, Mode.FUNCTIONALIZE):
        return DROP_DATA.fragile(layer, "`.data` on a traced value", "it has broken under `inference_mode`")
    if strict and read.stack and not read.value.certain:
        return DROP_DATA.unproven(read.stack[-1], "`.data`", "the transform follows this tensor")
    return None
