"""A small process that stops a private Redis once it has had no controller for too long."""

import signal
import sys
import time
from pathlib import Path

from replayforge.service.host.processes import ProcessRef

_POLL_SECONDS = 1.0


def watch(server: ProcessRef, owner_file: Path, linger_seconds: float) -> None:
    last_owned = time.monotonic()
    while server.is_alive():
        if ProcessRef.alive_in(owner_file):
            last_owned = time.monotonic()
        elif time.monotonic() - last_owned >= linger_seconds:
            server.signal(signal.SIGTERM)
            return
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    watch(ProcessRef.parse(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
