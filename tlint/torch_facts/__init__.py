"""What is known about torch, as tables."""
