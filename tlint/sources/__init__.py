"""Finds files and turns them into text."""
