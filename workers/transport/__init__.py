"""All of the workers' use of Redis."""
