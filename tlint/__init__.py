"""Finds code that breaks under PyTorch's transforms.

PYTEST_DONT_REWRITE: `tlint confirm` imports it before pytest starts, which pytest would warn of.
"""

__version__ = "0.1.0"
