"""The HTTP API. Routes read the store and record requested actions; they start no worker."""
