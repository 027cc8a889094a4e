"""The `replayforge` command."""

import os
import signal


def main() -> None:
    # As a container's first process (PID 1), this one would ignore SIGTERM without a handler.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    from replayforge.cli import app

    app.main()
