"""The command line."""

from tlint.cli.group import main

__all__ = ["main"]
