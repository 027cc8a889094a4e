"""Speeds up importing large libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def imports_without_gc() -> Iterator[None]:
    """Pauses the garbage collector during imports, and then freezes the objects that they made.

    Collecting slows imports by a fifth. Later collections skip frozen objects, which would
    otherwise stall training and the interpreter's exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
