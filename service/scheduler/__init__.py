"""Decides which queued experiments may start."""
