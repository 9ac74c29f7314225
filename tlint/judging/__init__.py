"""Loads the rules and lets them judge events."""
