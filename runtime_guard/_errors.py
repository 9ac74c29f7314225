"""The guard's exceptions."""


class GuardError(RuntimeError):
    """The guard found a fault, or cannot watch what it was asked to."""

    __module__ = "runtime_guard"


class ConstError(GuardError):
    """A const tensor was about to be written, or was found changed."""

    __module__ = "runtime_guard"
