"""Running a policy: in actors, the evaluator, `/act` and exports."""
