"""Prints findings. Nothing here imports click, libcst or torch, so the guard prints through it too."""
