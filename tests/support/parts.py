"""Builds single parts of a run, for tests that look inside one."""

from functools import cache
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import tensorflow as tf

from replayforge.api_schema.status import Role
from replayforge.protocol.artifacts import unpack
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.checkpoints import Checkpoint
from replayforge.workers.learner.devices import Devices
from replayforge.workers.learner.replay_buffer import ReplayBuffer
from replayforge.workers.learner.trainer import Batches, Trainer
from replayforge.workers.ops.window import StepCounts
from replayforge.workers.replay.chunk import Chunk, allocate, row_schema
from replayforge.workers.replay.store import RowStore, WindowShape
from replayforge.workers.replay.table import PrioritizedTable, ReplicaShard
from replayforge.workers.runtime.clock import LockstepClock
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.control_link import ControlLink
from replayforge.workers.transport.experience_reader import ExperienceReader
from replayforge.workers.transport.priority_store import PriorityStore, read_pages

SCHEMA = {
    "lane": ((), np.int32),
    "position": ((), np.int64),
    "action": ((), np.int32),
    "reward": ((), np.float32),
    "terminal": ((), np.bool_),
    "last": ((), np.bool_),
    "observation_0": ((1,), np.float32),
}
TRANSITION = WindowShape(burn_in=0, length=1, lookahead=1, frame_stack=1)
WHOLE = ReplicaShard()


def chunk_of(rows, schema=SCHEMA):
    columns = allocate(schema, len(rows))
    for index, row in enumerate(rows):
        for name, value in row.items():
            columns[name][index] = value
    return Chunk.from_rows(columns)


def episode(steps, schema=SCHEMA):
    return chunk_of([{"position": i, "last": i == steps} for i in range(steps + 1)], schema)


def new_table(capacity, shape=TRANSITION, exponent=1.0, share=WHOLE, schema=SCHEMA):
    return PrioritizedTable(RowStore(schema, capacity), shape, exponent, share)


def add(table, chunk):
    table.insert(table.store.end, chunk)


def items(table):
    ids = np.arange(table.store.oldest, table.store.end)
    return ids[table.weights(ids) > 0]


def schema_of(run):
    state_size = run.spec.agent.network.core_state_size
    return row_schema(run.environment, state_size, run.spec.replay.actor_priorities)


class View(NamedTuple):
    reader: ExperienceReader
    table: PrioritizedTable
    priorities: PriorityStore

    def read(self):
        for entry in self.reader.read(self.table.store.end):
            self.table.insert(entry.first_row(), Chunk.decode(entry.payload))


def follow(run, share=WHOLE):
    """A new learner's view of the run's replay. Its attempt replaces the one before."""
    replay = run.spec.replay
    shape = WindowShape.of(run.spec)
    table = new_table(replay.capacity, shape, replay.priority_exponent, share, schema_of(run))
    link = ControlLink(run.client, run.assign(Role.LEARNER, share.rank))
    view = View(ExperienceReader(link), table, PriorityStore(link, table))
    view.read()
    view.priorities.restore(read_pages(link))
    return view


def warm_up(run):
    """Lets the actors take their random steps, with no learner."""
    run.probe()
    for rank in range(run.spec.actors.count):
        run.launch(Role.ACTOR, rank)
    return run.until(lambda state: state.env_steps == run.spec.replay.warmup_steps)


@cache
def two_devices():
    """One for the process: a second strategy would reuse the first one's collective keys."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def new_trainer(run, strategy=None):
    devices = Devices(strategy or tf.distribute.get_strategy(), WHOLE)
    return Trainer(AgentBuilder(run.spec, run.environment), devices)


def new_replay_buffer(run, updates=1, share=WHOLE):
    link = ControlLink(run.client, run.assign(Role.LEARNER, share.rank))
    context = Context(link, run.artifacts, run.spec, run.environment, LockstepClock())
    batches = (updates, run.spec.agent.batch_size // share.processes)
    return ReplayBuffer(context, share, batches, Checkpoint())


def fixed_batches(run, trainer):
    """Windows from the warm-up, with uneven weights and recurrent states that are not zero."""
    rng = np.random.default_rng(0)
    sample = new_replay_buffer(run, trainer.updates_per_call).sampler.sample(rng)
    if "state" in sample.windows:
        sample.windows["state"][:] = rng.uniform(-1, 1, sample.windows["state"].shape)
    weights = rng.uniform(0.1, 1, sample.ids.shape).astype(np.float32)
    queued = sample.windows if run.spec.agent.reads_each_step_once else {}
    return Batches(sample.windows, weights, queued)


def values_of(trainer):
    return {name: np.array(variable.numpy()) for name, variable in trainer.variables().items()}


def assign(trainer, values):
    for name, variable in trainer.variables().items():
        variable.assign(values[name])


def trained_agent(run):
    """With the weights of the run's last checkpoint."""
    agent = AgentBuilder(run.spec, run.environment).build()
    files = unpack(run.artifacts.read(run.artifacts.checkpoints()[-1]))
    assign(agent, safetensors.numpy.load(files["variables.safetensors"]))
    return agent


def trained_algorithm(run):
    return trained_agent(run).algorithm


def window_from(builder, rows, env_steps=0):
    counts = StepCounts(*tf.constant([0, env_steps], tf.int64))
    return builder.window(tf.nest.map_structure(tf.constant, rows), counts)
