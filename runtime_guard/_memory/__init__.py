"""Const flags, modification hooks and the cache, and the write hook that serves them."""
