"""Prioritized replay over Redis, in NumPy."""
