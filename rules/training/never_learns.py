"""A part of a model is used for the loss, but never learns.

No optimizer holds it, because it is kept in a plain list or attribute, is built anew in `forward`, or joined or
replaced the model after the optimizer was built. Or no gradient reaches it, because every path to the loss passes
`argmax`, `round`, a cast to integers, `sample()`, a collective, or a reentrant checkpoint whose inputs need no
gradient. A term of the loss that passes such an operation trains nothing. `tlint audit` also reports an argument
that is only rounded, is only drawn from with `sample()` where `rsample()` exists, or is skipped where it is all zeros.

It is safe when the code freezes the part, updates it by hand or hides one module in a tuple. `detach` and `no_grad` are
a fault when they cut off all of an optimizer's parameters, or some of them in a program that loads no weights.

## Faulty

```py
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = [torch.nn.Linear(2, 2) for _ in range(2)]  # hazard: never-learns
        self.head = torch.nn.Linear(2, 1)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)


net = Net()
optimizer, before = torch.optim.SGD(net.parameters(), lr=1), net.blocks[0].bias.tolist()
net(torch.ones(2)).backward()
optimizer.step()
assert net.blocks[0].bias.tolist() != before  # raises: AssertionError
```

## Mended

```py
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(torch.nn.Linear(2, 2) for _ in range(2))
        self.head = torch.nn.Linear(2, 1)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)


net = Net()
optimizer, before = torch.optim.SGD(net.parameters(), lr=1), net.blocks[0].bias.tolist()
net(torch.ones(2)).backward()
optimizer.step()
assert net.blocks[0].bias.tolist() != before
```
"""

from __future__ import annotations

from tlint.vocabulary.findings import Edit, Effect, Fix, Verdict
from tlint.vocabulary.learning import NeverLearns, Obstacle
from tlint.vocabulary.rule import Conditions, rule
from tlint.vocabulary.scenes import Scene

from .._advice import NO_GRADIENT, Advice
from .._stack import BACKWARD, under

SMOOTH = "use a smooth form, such as `softmax` for `argmax` or `rsample` for `sample`, or a straight-through step"
WORKAROUND = "if that part is meant to stay as it is, call its `requires_grad_(False)`"
#: What is wrong, and what to do.
CAUSES: dict[Obstacle, tuple[str, str]] = {
    "container": (
        "`{name}` is a plain container, whose layers `parameters()` leaves out",
        "use `nn.ModuleList`, `nn.ModuleDict` or `nn.ParameterList`",
    ),
    "attribute": ("`{name}` requires a gradient, but `parameters()` leaves it out", "make it an `nn.Parameter`"),
    "converted": (
        "moving, casting or scaling a `Parameter` makes `{name}` a plain tensor, which `parameters()` leaves out",
        "do that to the data, inside `nn.Parameter(...)`",
    ),
    "rebuilt": ("this `{name}` is built anew in each `forward`, with random weights", "build it in `__init__`"),
    "late": (
        "`{name}` joins the model, or is unfrozen, after the optimizer took its parameters",
        "build the optimizer afterwards, or call its `add_param_group`",
    ),
    "replaced": (
        "the loss is computed from these parameters, but the optimizer holds the ones that they replaced",
        "build the optimizer again, or change the old parameters in place",
    ),
    "flat": ("a parameter reaches the loss only through `{op}`, which has no gradient", SMOOTH),
    "argument": ("the input reaches the result only through `{op}`, which has no gradient", SMOOTH),
    "draw": (
        "an argument reaches the result only through `{op}`, which has no gradient",
        "draw with `rsample`, or scale and shift `torch.randn`; if no gradient is meant, `.detach()` the argument",
    ),
    "shortcut": (
        "this test skips every use of a tensor where that is zero, so it gets no gradient there",
        "compute it at zero too, or take the shortcut only if the tensor does not require a gradient",
    ),
    "term": ("a whole term of the loss is computed through `{op}`, which has no gradient", SMOOTH),
    "stopped": (
        "every parameter of the optimizer reaches the loss only through `{op}`",
        "let the gradient pass; to keep other layers still, call their `requires_grad_(False)`",
    ),
    "cut": (
        "a parameter that the optimizer holds reaches the loss only through `{op}`",
        "let the gradient pass; if the layer is to keep its random weights, call its `requires_grad_(False)`",
    ),
    "disabled": (
        "what is differentiated here was computed with gradients off",
        "compute it under `torch.enable_grad()`",
    ),
    "checkpoint": (
        "no input of this reentrant checkpoint requires a gradient, so the layers inside get none",
        "pass `use_reentrant=False`",
    ),
}


def fix(event: NeverLearns, scene: Scene) -> Fix | None:
    flags = [each for each in scene.code.parts("argument") if each.keyword == "use_reentrant" and each.text == "True"]
    if event.obstacle != "checkpoint" or not flags:
        return None
    return Fix("pass `use_reentrant=False`", (Edit(flags[0].span, "False"),), safe=False)


@rule("TL1001", "never-learns", on=NeverLearns, fix=fix, errors=(NO_GRADIENT,))
def check(event: NeverLearns, conditions: Conditions) -> Verdict | None:
    if not (level := under(event, *BACKWARD)):
        return None
    what, advice = CAUSES[event.obstacle]
    what = what.format(name=event.name, op=event.op)
    if event.leaves_no_gradient:
        return Advice(advice, WORKAROUND).error(level, what, NO_GRADIENT)
    outcome = "it trains nothing" if event.obstacle in ("term", "argument", "draw", "shortcut") else "it never learns"
    message = f"{what}: {outcome} under `{level.name}`, and torch does not raise"
    return Verdict(Effect.WRONG, message, advice, WORKAROUND)
