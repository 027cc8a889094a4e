"""Reads JSON and YAML documents, edits them by path, and explains what is wrong with them."""
