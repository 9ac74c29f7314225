"""Events that say why a part of a model does not learn, or learns though it should not."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .events import Event

Obstacle = Literal[
    "container",  # the layer or the parameter is kept in a plain list, tuple or dict
    "attribute",  # a tensor that requires a gradient is a plain attribute
    "converted",  # the attribute holds a tensor that was computed from a `Parameter`
    "rebuilt",  # the layer is built in `forward`
    "late",  # it joined the module after the optimizer had taken the module's parameters
    "replaced",  # the optimizer that steps holds only what it has replaced
    "flat",  # every way from it to the loss passes `op`, which has no gradient
    "stopped",  # the same for `detach` or `no_grad`, and for all that the optimizer holds
    "cut",  # the same for a part of that, which keeps its random first values
    "disabled",  # the loss itself is computed with gradients off
    "checkpoint",  # it is inside a reentrant checkpoint, none of whose inputs needs a gradient
    "term",  # a whole term of the loss passes `op`, which has no gradient
    "argument",  # the same for every way from an audited function's input to its result
    "draw",  # the same, where `op` draws what could be drawn with a gradient
    "shortcut",  # a branch skips every use of it where it is zero
]


@dataclass(frozen=True, kw_only=True)
class NeverLearns(Event):
    """A parameter is used for a loss that is differentiated, but is not trained by it."""

    obstacle: Obstacle
    #: The attribute that holds it, where that is known.
    name: str = ""


@dataclass(frozen=True, kw_only=True)
class NonLeaf(Event):
    """A computed tensor stands where a leaf is needed."""

    use: Literal["optimizer", "update", "grad"]


@dataclass(frozen=True, kw_only=True)
class IdleFreeze(Event):
    """The store `op` was to freeze parameters, and an optimizer then steps them."""

    #: It is made on a module, misspells the flag, or is made on a detached alias.
    mistake: Literal["module", "name", "alias"] = "module"


@dataclass(frozen=True, kw_only=True)
class UnusedArgument(Event):
    """A result is computed from a module's own parameters, and not from the dict that it is differentiated by."""
