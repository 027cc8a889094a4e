"""Helpers for the operating system, shared by the controller, the workers and the command line."""
