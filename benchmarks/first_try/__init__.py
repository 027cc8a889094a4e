"""Tasks in raw units, learnt with nothing tuned."""
