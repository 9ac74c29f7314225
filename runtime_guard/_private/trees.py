"""Torch's pytrees, under the names that all supported versions share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torch.utils import _pytree


def flatten(tree: object) -> tuple[list[Any], Any]:
    """Return the leaves of nested containers, and their structure."""
    return _pytree.tree_flatten(tree)


def unflatten(leaves: Iterable[Any], structure: Any) -> Any:
    return _pytree.tree_unflatten(list(leaves), structure)
