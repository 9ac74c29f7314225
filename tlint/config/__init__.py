"""Reads the settings of a project."""
