"""One of several learner processes: trains on its part of the batches in a folder."""

import os
import signal
import socket
import sys
import threading
from pathlib import Path

import numpy as np
import psutil

from replayforge.protocol.messages import Assignment
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.devices import Devices
from replayforge.workers.learner.trainer import Batches, Trainer
from replayforge.workers.replay.table import ReplicaShard

UPDATES = 3


def results_of(trainer, batches):
    outcome = trainer.train(batches, 0, UPDATES)
    variables = {name: np.array(variable.numpy()) for name, variable in trainer.variables().items()}
    return variables | outcome.metrics | {"priorities": outcome.priorities}


def devices_listened_on():

    for connection in psutil.Process().net_connections("tcp"):
        if connection.status == psutil.CONN_LISTEN:
            with socket.socket(fileno=os.dup(connection.fd)) as listener:
                yield listener.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(sys.argv[2])
    assignment = Assignment.model_validate_json((folder / "assignment.json").read_text())
    told_to_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: told_to_stop.set())
    devices = Devices.claim(assignment.spec.learner, ReplicaShard(rank, 2))
    signal.raise_signal(signal.SIGTERM)
    assert told_to_stop.is_set()
    assert list(devices_listened_on()) == [b"lo\0"]
    trainer = Trainer(AgentBuilder(assignment.spec, assignment.environment), devices)
    mine = {
        name: np.split(x, 2, axis=1)[rank] for name, x in np.load(folder / "batches.npz").items()
    }
    weights = mine.pop("weights")
    batches = Batches(mine, weights, mine if assignment.spec.agent.reads_each_step_once else {})
    np.savez(folder / f"results-{rank}.npz", **results_of(trainer, batches))
    assert devices.gather(np.array([rank + 5.0])).tolist() == [[5], [6]]
