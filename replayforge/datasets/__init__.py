"""Uploaded datasets: how they are read, and the one form in which they are stored."""
