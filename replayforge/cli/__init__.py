"""The `replayforge` command."""

import gc
import os
import signal


def main() -> None:
    # As a container's first process (PID 1), this one would ignore SIGTERM without a handler.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    gc.set_threshold(20_000)  # by default, collections take a tenth of a command's imports
    from replayforge.cli import app

    app.main()
