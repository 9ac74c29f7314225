"""Runs the IR on abstract values. It knows Python; `torch_model` knows torch."""
