"""What the analyzer, the guard and the rules say to each other. It imports neither libcst nor torch."""
