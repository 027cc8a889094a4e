"""Decides which queued experiments may start, by order, sweep caps, cores, GPUs and memory."""
