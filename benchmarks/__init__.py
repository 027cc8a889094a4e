"""Measurements of Replayforge beside its peers. Run them on an otherwise idle machine."""
