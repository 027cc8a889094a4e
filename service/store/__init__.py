"""Records, learning curves and events, in SQL."""
