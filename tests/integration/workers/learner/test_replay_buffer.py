"""What a new learner's replay buffer gets back from Redis and from a checkpoint's files."""

import threading

import numpy as np
import pytest

from replayforge.api_schema.status import Role
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import Counters
from replayforge.workers.learner import checkpoint_writer
from replayforge.workers.learner.checkpoint_writer import CheckpointWriter
from replayforge.workers.learner.checkpoints import Checkpoint
from replayforge.workers.learner.replay_buffer import ReplayBuffer
from replayforge.workers.replay.table import ReplicaShard
from replayforge.workers.runtime.clock import LockstepClock, RealClock
from replayforge.workers.runtime.context import Context
from replayforge.workers.runtime.errors import (
    Interrupted,
)
from replayforge.workers.runtime.fenced_artifacts import FencedArtifacts
from replayforge.workers.transport.control_link import ControlLink
from replayforge.workers.transport.experience_writer import ExperienceWriter
from tests.support.parts import chunk_of, episode, items, schema_of


class Rig:
    """An actor's and a learner's ends of replay, with no neural network."""

    def __init__(self, run, clock=None):
        self.run, self.clock = run, clock or LockstepClock()
        self.restart()

    def restart(self, share=None):
        run = self.run
        name = run.artifacts.newest_checkpoint()
        start = Checkpoint.read(run.artifacts, name) if name else Checkpoint()
        self.actor = ExperienceWriter(ControlLink(run.client, run.assign(Role.ACTOR)), run.spec)
        link = ControlLink(run.client, run.assign(Role.LEARNER))
        artifacts = FencedArtifacts(run.artifacts_url, link, lambda: False)
        context = Context(link, artifacts, run.spec, run.environment, self.clock)
        self.writer = CheckpointWriter(context, start)
        self.buffer = ReplayBuffer(
            context, share or ReplicaShard(), (1, 4), start, self.writer.add_entry
        )
        self.buffer.restore_priorities(start.priorities)
        self.table = self.buffer.table

    def collect(self, episodes):
        for _ in range(episodes):
            self.actor.exchange(episode(20, schema_of(self.run)), [], 0)
        self.buffer.read_stream()
        ids = items(self.table)
        self.buffer.update_priorities(ids[None], np.float32(ids[None] % 7 + 1))
        self.buffer.save_priorities()
        self.buffer.trim(self.table.store.oldest)

    def checkpoint(self):
        state, keys = self.run.state, Keys.of(self.run.id)
        position = Counters(env_steps=state.env_steps, updates=state.env_steps, rows=state.rows)
        pages = {k.decode(): v for k, v in self.run.client.hgetall(keys.priorities).items()}
        self.writer.save(
            Checkpoint(position, {}, self.buffer.state, pages), self.table.store.oldest
        )
        self.writer.wait()

    def lose_redis(self):
        self.run.open()
        self.restart()

    @property
    def contents(self):
        return dict(zip(items(self.table), self.table.weights(items(self.table)), strict=True))


@pytest.fixture
def rig(new_run):
    replay = {"capacity": 200, "warmup_steps": 100, "priority_exponent": 0.5}
    return Rig(new_run("Count", replay=replay).probe(), RealClock())


def test_replay_is_saved_a_piece_at_a_time_and_only_what_is_live_is_kept(rig):
    artifacts, written = rig.run.artifacts, {}
    for round_ in range(12):
        rig.collect(3)
        rig.checkpoint()
        for name in artifacts.replay_files():
            assert written.setdefault(name, artifacts.fingerprint(name)) == artifacts.fingerprint(
                name
            )
        before = rig.contents
        if round_ % 3 == 0:
            rig.collect(1)  # lost with Redis
            rig.lose_redis()
        elif round_ % 3 == 1:
            rig.restart()
        assert rig.contents == before
        assert rig.buffer.env_steps == rig.run.state.env_steps == 60 * (round_ + 1)
    assert (len(written), len(artifacts.replay_files()), len(artifacts.checkpoints())) == (12, 5, 2)
    assert len(before) == 200
    assert len(set(before.values())) == 7


def test_any_number_of_replicas_share_out_a_checkpoints_replay(rig):
    rig.collect(5)
    rig.checkpoint()
    before, after = rig.contents, {}
    for rank in range(3):
        rig.run.open()
        rig.restart(ReplicaShard(rank, 3))
        assert rig.contents
        assert not after.keys() & rig.contents
        after |= rig.contents
    assert after == before


@pytest.mark.parametrize("harm", ["deleted", "cut short", "one byte"])
@pytest.mark.parametrize(("index", "steps_left"), [(0, 80), (1, 40), (2, 0)])
def test_damaged_replay_is_reported_and_what_came_after_it_is_kept(rig, harm, index, steps_left):
    artifacts = rig.run.artifacts
    for _ in range(3):
        rig.collect(2)
        rig.checkpoint()
    name = artifacts.replay_files()[index]
    content = bytearray(artifacts.read(name))
    content[60] ^= 1
    artifacts.write(name, bytes(content[:-50] if harm == "cut short" else content))
    if harm == "deleted":
        artifacts.delete(name)
    rig.lose_redis()
    assert (rig.table.store.steps, rig.run.state.env_steps) == (steps_left, 120)
    assert [note.reason for note in rig.run.reports("noted")] == ["replay_lost"]
    assert name in rig.run.reports("noted")[0].message
    rig.collect(1)
    rig.checkpoint()
    rig.lose_redis()
    assert (rig.table.store.steps, rig.run.reports("noted")) == (steps_left + 20, [])


def test_a_checkpoint_that_is_half_written_or_damaged_is_passed_over(rig, monkeypatch):
    artifacts = rig.run.artifacts
    for _ in range(2):
        rig.collect(2)
        rig.checkpoint()
    rig.collect(2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("os.fsync", lambda _: 1 / 0)  # dies with the bytes written
        rig.checkpoint()
    assert artifacts.resume_point().env_steps == 80
    newest = artifacts.checkpoints()[-1]
    artifacts.write(newest, artifacts.read(newest)[:-30])
    rig.lose_redis()
    assert rig.table.store.steps == rig.run.state.env_steps == 40
    rig.collect(1)
    rig.checkpoint()
    assert [artifacts.manifest(x).position.env_steps for x in artifacts.checkpoints()] == [40, 60]
    rig.collect(1)  # the same step again
    rig.checkpoint()
    rig.lose_redis()
    assert rig.table.store.steps == 80


def test_a_replaced_learner_writes_and_deletes_no_file(rig):
    rig.collect(2)
    rig.checkpoint()
    rig.collect(2)
    files = rig.run.artifacts.checkpoints(), rig.run.artifacts.replay_files()
    rig.run.assign(Role.LEARNER)
    with pytest.raises(Interrupted):
        rig.checkpoint()
    assert (rig.run.artifacts.checkpoints(), rig.run.artifacts.replay_files()) == files


def test_slow_storage_delays_checkpoints_but_does_not_stop_them(rig, monkeypatch):
    gate = threading.Event()
    monkeypatch.setattr(checkpoint_writer, "_SEGMENT_BYTES", 1)
    monkeypatch.setattr(checkpoint_writer, "write_segment", lambda *_: gate.wait())
    rig.collect(2)
    assert (rig.writer.is_saving, rig.writer.has_segments_since_checkpoint) == (False, True)
    rig.writer.save(Checkpoint(), 0)
    assert (rig.writer.is_saving, rig.run.artifacts.checkpoints()) == (True, [])
    gate.set()
    rig.writer.wait()
    assert (rig.writer.is_saving, len(rig.run.artifacts.checkpoints())) == (False, 1)


def test_a_fallback_that_leaves_a_gap_before_the_stream_is_reported_and_refilled(rig):
    artifacts = rig.run.artifacts
    for _ in range(2):
        rig.collect(4)
        rig.checkpoint()
    rig.lose_redis()
    assert not rig.buffer.is_refilling
    artifacts.write(artifacts.checkpoints()[-1], b"damaged")
    rig.collect(1)
    rig.restart()
    assert [note.reason for note in rig.run.reports("noted")] == ["replay_lost"]
    for steps in (40, 60, 80, 100):
        assert rig.buffer.is_refilling
        rig.collect(1)
        assert rig.table.store.steps == steps
    assert not rig.buffer.is_refilling


def test_a_bandit_that_is_given_a_larger_budget_reads_no_step_twice(new_run):
    replay = {"sequence_length": 8, "warmup_steps": 10}
    rig = Rig(new_run("Count", agent={"type": "neural_linucb"}, replay=replay).probe())

    def steps_read(steps):
        rows = [{"position": position} for position in range(steps + 1)]
        rig.actor.exchange(chunk_of(rows, schema_of(rig.run)), [], 0)
        rig.buffer.read_stream()
        rig.buffer.truncate_open_episodes()  # the run ends
        queue = rig.buffer.queue
        return queue.take(queue.waiting, 1, (1, 9))["advances"].sum()

    assert steps_read(11) == 11
    rig.checkpoint()
    rig.lose_redis()
    assert steps_read(5) == 5
