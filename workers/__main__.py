"""One worker process: `python -m replayforge.workers EXPERIMENT ROLE RANK ATTEMPT`."""

import os
import signal
import sys

from replayforge.system import network_namespace
from replayforge.system.imports import imports_without_gc

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def main(experiment_id: str, role: str, rank: str, attempt: str) -> int:
    # Held until there is a handler: a container's first process would never get them.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    network_namespace.join_if_given()  # before any thread starts
    # Workers share the cores, and NumPy reads this as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with imports_without_gc():
        import logging

        from replayforge.api_schema.status import Role
        from replayforge.protocol.messages import WorkerId
        from replayforge.workers.runtime.runner import Runner

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("replayforge").setLevel(logging.INFO)
    logging.captureWarnings(True)
    runner = Runner(
        WorkerId(experiment_id, Role(role), int(rank), int(attempt)),
        os.environ.pop("REPLAYFORGE_REDIS_URL"),  # its password is not for environments to print
        os.environ["REPLAYFORGE_ARTIFACTS_URL"],
    )
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: runner.interrupt())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    while (code := runner.step()) is None:
        pass
    return code


if __name__ == "__main__":
    exit_code = main(*sys.argv[1:])
    sys.stdout.flush()
    # A thread of an environment, or one stuck on a dead replica, must not hold it.
    os._exit(exit_code)
