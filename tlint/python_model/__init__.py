"""What the builtins, the standard library and NumPy do to abstract values."""
