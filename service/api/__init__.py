"""The HTTP API. Routes read the store and record wishes; they start and stop nothing."""
