"""The models of the public API. Imports nothing else of the project."""
