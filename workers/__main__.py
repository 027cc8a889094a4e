"""One worker process: `python -m replayforge.workers EXPERIMENT ROLE RANK ATTEMPT`.

RANK may be a sum, such as `8+3`: an Indexed Job's first rank, and the Pod's index.
"""

import logging
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from replayforge.system import code_folder, network_namespace
from replayforge.system.imports import imports_without_gc

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def prepare() -> None:
    """What must come before a worker's imports. It is harmless to repeat."""
    # Workers share the cores, and NumPy reads this as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("replayforge").setLevel(logging.INFO)
    logging.captureWarnings(True)


def main(experiment_id: str, role: str, rank: str, attempt: str) -> int:
    # Block stop signals until they have a handler, or a container's first process would lose them.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    network_namespace.join_if_given()  # before any thread starts
    prepare()
    with imports_without_gc():
        from replayforge.api_schema.status import Role
        from replayforge.protocol.messages import WorkerId
        from replayforge.workers.runtime.runner import Runner

    runner = Runner(
        WorkerId(experiment_id, Role(role), sum(map(int, rank.split("+"))), int(attempt)),
        os.environ.pop("REPLAYFORGE_REDIS_URL"),  # its password is not for environments to print
        os.environ["REPLAYFORGE_ARTIFACTS_URL"],
    )
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: runner.interrupt())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    folder = os.environ.pop(code_folder.VARIABLE, "")
    with code_folder.working_in(Path(folder) if folder else None):
        while (code := runner.step()) is None:
            pass
    return code


def run(*arguments: str) -> NoReturn:
    exit_code = main(*arguments)
    sys.stdout.flush()
    # Exit without joining threads: an environment's, or one stuck on a dead replica, may never end.
    os._exit(exit_code)


if __name__ == "__main__":
    run(*sys.argv[1:])
