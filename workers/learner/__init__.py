"""The learner: everything about training that does not depend on the algorithm."""

import os

# Both are read as the libraries load, whatever the user's own Keras settings say.
os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
