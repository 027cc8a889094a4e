"""For commands that run a user's environment or network in their own process."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from replayforge.workers.runtime.errors import WorkerError

_STDOUT, _STDERR = 1, 2


@contextmanager
def running_user_code() -> Iterator[None]:
    """What it prints, even from C, is not the command's answer, and goes to standard error."""
    sys.stdout.flush()
    kept = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except WorkerError as error:
        raise ValueError(str(error)) from error
    finally:
        os.dup2(kept, _STDOUT)
        os.close(kept)
