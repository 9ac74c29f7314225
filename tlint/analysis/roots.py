"""The methods that a framework calls and trains. A new framework is a row."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Root:
    #: The framework's top package and the class's name. The modules between them do not count, so it matches
    #: however the class is imported, and whether it is installed, a stub or missing.
    base: str
    #: Each returns the loss: alone, first in a tuple, or under the key `loss`. With `None` it has trained by itself.
    methods: tuple[str, ...]
    #: The methods that the framework calls first, where the user's class defines them.
    prepares: tuple[str, ...] = ()
    #: The method that returns the optimizers which are stepped. Without any, the object's own parameters are trained.
    optimizers: str = ""
    #: The attribute that is false where the methods train by themselves, whatever they return.
    is_automatic: str = ""
    #: The methods that it calls between two steps.
    between: tuple[str, ...] = ()
    #: The first argument of the methods is the model.
    takes_model: bool = False
    #: The method that is given the loss to differentiate, where the user's class defines it.
    backward: str = ""


ROOTS = (
    # The stub of `pytorch_lightning` has this class too.
    Root(
        "lightning.LightningModule",
        ("training_step",),
        ("setup", "configure_model", "on_fit_start", "on_train_start", "on_train_epoch_start", "on_train_batch_start"),
        "configure_optimizers",
        "automatic_optimization",
        (
            "on_after_backward",
            "on_before_optimizer_step",
            "on_before_zero_grad",
            "on_train_batch_end",
            "on_train_batch_start",
        ),
        backward="backward",
    ),
    Root("transformers.Trainer", ("compute_loss",), optimizers="create_optimizer", takes_model=True),
)
HOOKS = tuple(dict.fromkeys(method for root in ROOTS for method in root.methods))
