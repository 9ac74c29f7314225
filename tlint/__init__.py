"""Finds code that breaks under PyTorch's transforms."""

__version__ = "0.1.0"
