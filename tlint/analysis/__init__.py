"""Chooses what to interpret, and gathers the results into one report."""
