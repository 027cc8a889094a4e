"""Serves the steps of outside simulators, for the actor and the evaluator alike."""
