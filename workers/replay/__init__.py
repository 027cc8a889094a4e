"""The replay buffer's data structures, in NumPy. `transport` fills them from Redis."""
