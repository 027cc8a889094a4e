"""The `replayforge` command."""

from replayforge._cli.app import main

__all__ = ["main"]
