"""Brings each experiment in line with its record: observe, decide, store, act."""
