"""The public base classes that users extend. Importing one loads TensorFlow."""
