"""The abstract values that the interpreter computes with, and the heap that holds them."""
