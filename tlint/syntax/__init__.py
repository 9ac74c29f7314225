"""Source text to a small IR. `ast` indexes a module, and libcst parses the parts that are reached."""
