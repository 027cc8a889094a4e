"""Runs a user's environment or network inside the command's own process."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from replayforge.system.code_folder import working_in
from replayforge.workers.runtime.errors import WorkerError

_STDOUT, _STDERR = 1, 2


@contextmanager
def running_user_code(folder: Path | None = None) -> Iterator[None]:
    """Sends whatever user code prints, even from C, to standard error, to keep stdout clean.

    With a `folder` from `spec_folder`, the code is found there, and runs there.
    """
    sys.stdout.flush()
    try:
        with _redirected(_STDOUT, to=_STDERR), redirect_stdout(sys.stderr), working_in(folder):
            yield
    except WorkerError as error:
        raise ValueError(str(error)) from error


def load_tensorflow_quietly() -> None:
    """Hides TensorFlow's start-up banner, which it prints before it reads any log level."""
    with Path(os.devnull).open("wb") as nowhere, _redirected(_STDERR, to=nowhere.fileno()):
        importlib.import_module("replayforge.workers.learner")


@contextmanager
def _redirected(descriptor: int, to: int) -> Iterator[None]:
    saved = os.dup(descriptor)
    os.dup2(to, descriptor)
    try:
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)
