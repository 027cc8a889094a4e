"""The learner: everything about training that does not depend on the algorithm."""

import importlib
import os
import sys

from replayforge.system.imports import imports_without_gc

# TensorFlow and Keras load these if they are installed, for features that no learner uses.
_UNUSED_EXTRAS = ("matplotlib", "pandas", "scipy")


def _load_libraries() -> None:
    """In about half the time of a plain import."""
    # Both are read as the libraries load, whatever the user's own Keras settings say.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    hidden = [name for name in _UNUSED_EXTRAS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        with imports_without_gc():
            for name in ("tensorflow", "keras"):
                importlib.import_module(name)
    finally:
        for name in hidden:
            del sys.modules[name]
    sys.modules["keras"].config.set_image_data_format("channels_last")  # whatever keras.json says


_load_libraries()
