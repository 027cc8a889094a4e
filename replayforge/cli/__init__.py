"""The `replayforge` command."""

import os
import signal


def main() -> None:
    # A container's first process gets no signal that it has no handler for.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    from replayforge.cli import app

    app.main()
