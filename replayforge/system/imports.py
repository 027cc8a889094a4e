"""Loads large libraries sooner."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Imports leave no garbage, and looking for it slows them by a fifth. Nor does any later
    collection walk what they made, which would stall training and the interpreter's exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
