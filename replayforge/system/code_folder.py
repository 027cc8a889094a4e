"""Runs code that lies in a folder of the user's, as if from there."""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

VARIABLE = "REPLAYFORGE_WORKER_CODE_FOLDER"  # how a local worker is told its folder


@contextmanager
def working_in(folder: Path | None) -> Iterator[None]:
    """Makes `folder` the working folder for the block, and its modules importable for good.

    It goes last on the path, so that a `random.py` there hides nothing.
    """
    if folder is None:
        yield
        return
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    with chdir(folder):
        yield
