"""The learner on a GPU: whole runs with TensorFlow, and single updates with JAX alone."""
