"""Offline RL: against d3rlpy on HalfCheetah, and against the rules that wrote a log."""
