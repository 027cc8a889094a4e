"""Replayforge: a distributed training service for off-policy reinforcement learning."""
