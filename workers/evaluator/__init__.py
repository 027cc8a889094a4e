"""The evaluator: plays policies, scores them, and keeps the best."""
