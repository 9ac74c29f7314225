"""Finds the file behind an import, as Python would, without running anything."""
