"""Runs a user's environment or network inside the command's own process."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from replayforge.workers.runtime.errors import WorkerError

_STDOUT, _STDERR = 1, 2


@contextmanager
def running_user_code() -> Iterator[None]:
    """Sends whatever user code prints, even from C, to standard error, to keep stdout clean."""
    sys.stdout.flush()
    saved_stdout = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except WorkerError as error:
        raise ValueError(str(error)) from error
    finally:
        os.dup2(saved_stdout, _STDOUT)
        os.close(saved_stdout)
