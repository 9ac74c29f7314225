"""Watches tensors and transforms while a program runs."""
