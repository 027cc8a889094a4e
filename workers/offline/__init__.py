"""Loads stored datasets as replay rows."""
