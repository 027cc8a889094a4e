"""Learning curves as files, figures and statistics over seeds."""
