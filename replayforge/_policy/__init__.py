"""Running a policy with NumPy and LiteRT alone: in actors, the evaluator, `/act` and exports."""
