"""Starts learners' parts in forks of one process, as a fork server does, on one build cache.

Prints a line of JSON for each start: another seed fills the cache, and then one seed starts with
that cache, and with every entry damaged.
"""

import json
import os
from pathlib import Path

from replayforge.api_schema.status import Role
from replayforge.protocol.cache import FOLDER_VARIABLE
from replayforge.protocol.messages import Counters, WorkerId
from replayforge.workers.learner.build_cache import BuildCache
from replayforge.workers.learner.checkpoints import read_values
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.learner.graph_keys import digest
from replayforge.workers.learner.hooks.xla_cache import XlaCache
from tests.support.agents import new_builder, trainer_and_batches

FOLDER = Path(os.environ[FOLDER_VARIABLE])


def entries():
    return {(path.name, path.stat().st_ino) for path in FOLDER.glob("*")}


def start(builder):
    before = entries()
    xla_cache = XlaCache.start(BuildCache.from_environment(), WorkerId("run", Role.LEARNER, 0, 1))
    trainer, batches = trainer_and_batches(builder)
    xla_cache.restore(trainer.graph)
    outcome = trainer.train(batches, 0, 2)
    xla_cache.on_outcome(outcome)
    xla_cache.close()
    weights, exporter = read_values(trainer.agent.variables()), Exporter(builder)
    files = exporter.archive(weights, Counters()) | {"actors": exporter.actors_graph}
    results = {name: digest(x.tobytes()) for name, x in (weights | outcome.metrics).items()}
    results |= {name: digest(content) for name, content in files.items()}
    return {"written": len(entries() - before), "results": results}


def start_in_a_fork(builder):
    if not (pid := os.fork()):
        print(json.dumps(start(builder)), flush=True)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0


if __name__ == "__main__":
    builder = new_builder({}, seed=0)
    start_in_a_fork(new_builder({}, seed=1))
    start_in_a_fork(builder)
    for index, path in enumerate(FOLDER.iterdir()):
        content = path.read_bytes()
        path.write_bytes(content[:-9] if index % 2 else content[:-9] + b"different")
    start_in_a_fork(builder)
