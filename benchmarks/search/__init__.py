"""A search with pruning, against a grid over the same ranges."""
