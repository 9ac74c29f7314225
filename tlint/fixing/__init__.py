"""Applies the fixes that findings carry."""
