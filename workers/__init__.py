"""The processes of a run: probe, actors, learners and evaluator."""
