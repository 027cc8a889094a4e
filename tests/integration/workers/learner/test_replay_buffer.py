"""What a checkpoint brings back, in lock step on a real Redis."""

import itertools
import threading
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

from harness.datasets import store
from harness.lockstep import RunFailed
from replayforge.api_schema.sections import InitialWeightsSpec
from replayforge.api_schema.status import Role
from replayforge.policy import archive
from replayforge.protocol.artifacts import BEST_CHECKPOINT, MANIFEST, Manifest, pack, unpack
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import Counters
from replayforge.workers.evaluator.player import Outcome
from replayforge.workers.evaluator.worker import Evaluator
from replayforge.workers.learner import checkpoint_writer, checkpoints
from replayforge.workers.learner.checkpoint_writer import CheckpointWriter
from replayforge.workers.learner.checkpoints import Checkpoint
from replayforge.workers.learner.replay_buffer import ReplayBuffer
from replayforge.workers.learner.trainer import Trainer
from replayforge.workers.replay.table import Share
from replayforge.workers.runtime.clock import LockstepClock, RealClock
from replayforge.workers.runtime.context import Context
from replayforge.workers.runtime.errors import (
    CheckpointMismatch,
    Diverged,
    FileDamaged,
    Interrupted,
)
from replayforge.workers.runtime.fenced_artifacts import FencedArtifacts
from replayforge.workers.transport.control_link import ControlLink
from replayforge.workers.transport.experience_writer import ExperienceWriter
from tests.support.parts import chunk_of, episode, items, schema_of, values_of
from tests.toy_envs import played_at_random


@pytest.fixture
def calls(monkeypatch):
    """Each compiled call's first update, its batches, and all variables after it."""
    seen, train = [], Trainer.train

    def spy(self, batches, first, count, env_steps=0):
        outcome = train(self, batches, first, count, env_steps)
        if count:
            arrays = tf.nest.map_structure(np.asarray, batches._asdict())
            seen.append(((first, count, env_steps), arrays, values_of(self)))
        return outcome

    monkeypatch.setattr(Trainer, "train", spy)
    return seen


def suspend(run):
    for worker in run.workers.values():
        worker.interrupt()
    run.round()
    assert not run.workers
    run.control.close()


SOFT = {"type": "sac", "n_step": 3, "batch_size": 8}
SOFT["network"] = {"hidden": [8], "normalize_observations": True}
RECURRENT = {
    "type": "rainbow",
    "batch_size": 4,
    "network": {"hidden": [8], "recurrent": {"units": 4}},
}


@pytest.mark.parametrize(
    ("actions", "agent"),
    [("continuous", SOFT), pytest.param("discrete", RECURRENT, marks=pytest.mark.exhaustive)],
)
def test_a_resumed_learner_makes_the_same_next_update_as_an_unbroken_one(
    new_run, calls, actions, agent
):
    def run_for_a_while():
        replay = {"capacity": 400, "warmup_steps": 100, "priority_exponent": 0.7}
        sections = {"stop": {"env_steps": 2000}, "evaluation": {"every_env_steps": None}}
        run = new_run("Shapes", {"actions": actions}, 2, agent=agent, replay=replay, **sections)
        return run.start().until(lambda state: state.env_steps >= 900)  # the ring has wrapped

    def next_call(run):
        calls.clear()
        run.until(lambda _: calls)
        return calls[0]

    expected = next_call(run_for_a_while())
    run = run_for_a_while()
    suspend(run)
    assert run.client.exists(*Keys.of(run.id).all()) == 0
    run.open()
    np.testing.assert_equal(next_call(run.start()), expected)
    assert expected[0][0] > 0
    assert len(np.unique(expected[1]["weights"])) > 10


def test_the_best_policy_keeps_its_checkpoint_and_another_run_starts_from_it(new_run, monkeypatch):
    returns = itertools.chain([1, 5], itertools.repeat(0))
    monkeypatch.setattr(Evaluator, "_play_episode", lambda *_: (next(returns), 1, None))
    evaluation = {"every_updates": 20, "episodes": 1}
    first = new_run("Shapes", evaluation=evaluation, stop={"updates": 100}).start().finish()
    best = first.artifacts.manifest(first.artifacts.policy("best")).position
    assert Checkpoint.read(first.artifacts, BEST_CHECKPOINT).position == best
    assert best.updates == 40

    def weights(run, choice):
        files = unpack(run.artifacts.read(run.artifacts.policy(choice)))
        assert not any("checkpoint" in name for name in files)
        return files[archive.WEIGHTS]

    agent = {"optimizer": "sgd", "learning_rate": 1e-30}  # too small to move a weight
    source = {"experiment": first.id}
    second = new_run("Shapes", agent=agent, initial_weights=source, seed=1, stop={"updates": 2})
    second.start().finish()
    assert weights(second, "latest") == weights(first, "best") != weights(first, "latest")
    assert second.state.updates == 2

    wider = new_run("Shapes", agent={"network": {"hidden": [32]}}, initial_weights=source)
    with pytest.raises(RunFailed, match=r"q/0 is \(3, 16\) there, and \(3, 32\) here"):
        wider.start().finish()


def test_damage_never_lets_a_worse_policy_become_the_best(new_run, monkeypatch):
    def play(_, files, round_):
        updates = Manifest.model_validate_json(files[MANIFEST]).position.updates
        return [Outcome(5 if updates == 20 else 1, 1, None)]

    monkeypatch.setattr(Evaluator, "_play", play)
    run = new_run("Shapes", evaluation={"every_updates": 20}, stop={"updates": 200}).start()
    artifacts, best = run.artifacts, run.artifacts.policy("best")

    def cut(name):
        artifacts.write(name, artifacts.read(name)[:500])

    def after_a_score():
        count = len(run.reports("scored"))
        run.until(lambda _: len(run.reports("scored")) > count)
        manifest = artifacts.manifest(best)
        assert (manifest.position.updates, manifest.score.mean_return) == (20, 5)
        return artifacts.files(best)[archive.WEIGHTS]

    run.until(lambda state: state.updates >= 20)
    weights = after_a_score()
    cut(best)  # under an evaluator that has a copy
    assert after_a_score() == weights

    del run.workers[Role.EVALUATOR, 0]
    run.until(lambda _: len(artifacts.snapshots()) == 2)
    cut(best)  # and with none, while worse ones wait for a score
    cut(snapshot := artifacts.snapshots()[0])
    run.launch(Role.EVALUATOR)
    assert after_a_score() == weights
    notes = [(note.reason, note.message.split()[0]) for note in run.reports("noted")]
    assert notes == [("file_rebuilt", best)] * 2 + [("snapshot_damaged", snapshot)]
    assert run.finish().final_return == 5
    assert [report.best for report in run.reports("scored")].count(None) == 1


def test_initial_weights_are_the_ones_asked_for_or_the_damaged_file_is_named(new_run):
    run = new_run("Count")
    artifacts, variables = run.artifacts, {"a/0": keras.Variable(0.0)}

    def borrowed(choice):
        source = InitialWeightsSpec(experiment=run.id, checkpoint=choice)
        checkpoints.load_initial_weights(artifacts.url, source, variables)
        return variables["a/0"].numpy()

    for updates in (1, 2, 3):
        checkpoint = Checkpoint(Counters(updates=updates), {"a/0": np.array(updates, np.float32)})
        artifacts.write(artifacts.checkpoint(checkpoint.position), checkpoint.encode())
    _, twin, newest = artifacts.checkpoints()
    artifacts.write(artifacts.policy("best"), artifacts.read(twin))  # only its manifest is read
    artifacts.write(BEST_CHECKPOINT, b"")
    assert (borrowed("best"), borrowed("latest")) == (2, 3)
    for name in (twin, newest):
        artifacts.write(name, artifacts.read(name)[:-9])
    for choice, name in (("best", BEST_CHECKPOINT), ("latest", newest)):
        with pytest.raises(FileDamaged, match=f"{name} is damaged; restore it"):
            borrowed(choice)


class Rig:
    """An actor's and a learner's ends of replay, with no network."""

    def __init__(self, run, clock=None):
        self.run, self.clock = run, clock or LockstepClock()
        self.restart()

    def restart(self, share=None):
        run = self.run
        name = run.artifacts.newest_checkpoint()
        start = Checkpoint.read(run.artifacts, name) if name else Checkpoint()
        self.writer = ExperienceWriter(ControlLink(run.client, run.assign(Role.ACTOR)), run.spec)
        link = ControlLink(run.client, run.assign(Role.LEARNER))
        artifacts = FencedArtifacts(run.artifacts_url, link, lambda: False)
        context = Context(link, artifacts, run.spec, run.environment, self.clock)
        self.saver = CheckpointWriter(context, start)
        self.experience = ReplayBuffer(
            context, share or Share(), (1, 4), start, self.saver.add_entry
        )
        self.experience.restore_priorities(start.priorities)
        self.table = self.experience.table

    def collect(self, episodes):
        for _ in range(episodes):
            self.writer.exchange(episode(20, schema_of(self.run)), [], 0)
        self.experience.read_stream()
        ids = items(self.table)
        self.experience.update_priorities(ids[None], np.float32(ids[None] % 7 + 1))
        self.experience.save_priorities()
        self.experience.trim(self.table.store.oldest)

    def checkpoint(self):
        state, keys = self.run.state, Keys.of(self.run.id)
        position = Counters(env_steps=state.env_steps, updates=state.env_steps, rows=state.rows)
        pages = {k.decode(): v for k, v in self.run.client.hgetall(keys.priorities).items()}
        self.saver.save(
            Checkpoint(position, {}, self.experience.state, pages), self.table.store.oldest
        )
        self.saver.wait()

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
        assert rig.experience.env_steps == rig.run.state.env_steps == 60 * (round_ + 1)
    assert (len(written), len(artifacts.replay_files()), len(artifacts.checkpoints())) == (12, 5, 2)
    assert len(before) == 200
    assert len(set(before.values())) == 7


def test_any_number_of_replicas_share_out_a_checkpoints_replay(rig):
    rig.collect(5)
    rig.checkpoint()
    before, after = rig.contents, {}
    for rank in range(3):
        rig.run.open()
        rig.restart(Share(rank, 3))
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


def test_a_checkpoint_is_finite_and_of_the_same_network(new_run):
    run = new_run("Count")
    artifacts, variables = run.artifacts, {"a/0": keras.Variable([1.0, 2.0])}
    with pytest.raises(Diverged):
        checkpoints.read_values({"a/0": keras.Variable([1.0, np.nan])})
    latest = InitialWeightsSpec(experiment=run.id, checkpoint="latest")
    with pytest.raises(CheckpointMismatch, match="does not exist"):
        checkpoints.load_initial_weights(artifacts.url, latest, variables)
    artifacts.write(
        artifacts.checkpoint(Counters()), checkpoints.encode_without_replay(variables, Counters())
    )
    extended = {"a/0": keras.Variable([0.0, 0.0]), "b/0": keras.Variable(1.0)}
    for other in ({"a/0": keras.Variable([1.0])}, extended):
        with pytest.raises(CheckpointMismatch, match="does not fit"):
            checkpoints.restore(artifacts, other)
    assert checkpoints.load_initial_weights(artifacts.url, latest, extended) == ["a"]
    assert extended["a/0"].numpy().tolist() == [1, 2]
    with pytest.raises(CheckpointMismatch, match="normalize_observations"):
        checkpoints.load_initial_weights(
            artifacts.url, latest, variables | {"normalizer/0": extended["b/0"]}
        )
    with pytest.raises(CheckpointMismatch, match="none of this agent's networks"):
        checkpoints.load_initial_weights(artifacts.url, latest, {"b/0": extended["b/0"]})


def test_no_flipped_bit_gets_past_unpacking_or_gives_another_error():
    files = {"manifest.json": b"{}", "a": b"some bytes"}
    content, refused = pack(files), 0
    for place, bit in itertools.product(range(len(content)), range(8)):
        damaged = bytearray(content)
        damaged[place] ^= 1 << bit
        try:
            assert unpack(bytes(damaged)) == files
        except zipfile.BadZipFile:
            refused += 1
    assert refused > len(content)


def test_slow_storage_delays_checkpoints_but_does_not_stop_them(rig, monkeypatch):
    gate = threading.Event()
    monkeypatch.setattr(checkpoint_writer, "_SEGMENT_BYTES", 1)
    monkeypatch.setattr(checkpoint_writer, "write_segment", lambda *_: gate.wait())
    rig.collect(2)
    assert (rig.saver.is_saving, rig.saver.has_unlisted_segments) == (False, True)
    rig.saver.save(Checkpoint(), 0)
    assert (rig.saver.is_saving, rig.run.artifacts.checkpoints()) == (True, [])
    gate.set()
    rig.saver.wait()
    assert (rig.saver.is_saving, len(rig.run.artifacts.checkpoints())) == (False, 1)


def test_a_fallback_that_leaves_a_gap_before_the_stream_is_reported_and_refilled(rig):
    artifacts = rig.run.artifacts
    for _ in range(2):
        rig.collect(4)
        rig.checkpoint()
    rig.lose_redis()
    assert not rig.experience.is_refilling
    artifacts.write(artifacts.checkpoints()[-1], b"damaged")
    rig.collect(1)
    rig.restart()
    assert [note.reason for note in rig.run.reports("noted")] == ["replay_lost"]
    for steps in (40, 60, 80, 100):
        assert rig.experience.is_refilling
        rig.collect(1)
        assert rig.table.store.steps == steps
    assert not rig.experience.is_refilling


def test_a_bandit_that_is_given_a_larger_budget_reads_no_step_twice(new_run):
    replay = {"sequence_length": 8, "warmup_steps": 10}
    rig = Rig(new_run("Count", agent={"type": "neural_linucb"}, replay=replay).probe())

    def steps_read(steps):
        rows = [{"position": position} for position in range(steps + 1)]
        rig.writer.exchange(chunk_of(rows, schema_of(rig.run)), [], 0)
        rig.experience.read_stream()
        rig.experience.truncate_open_episodes()  # the run ends
        queue = rig.experience.queue
        return queue.take(queue.waiting, 1, (1, 9))["advances"].sum()

    assert steps_read(11) == 11
    rig.checkpoint()
    rig.lose_redis()
    assert steps_read(5) == 5


@pytest.mark.exhaustive
def test_an_offline_learner_that_dies_after_the_limit_makes_its_updates_again(new_run, tmp_path):
    store(played_at_random(), str(tmp_path), "played")
    run = new_run("Shapes", data={"offline": "played"}, stop={"updates": 50}).probe()
    run.launch(Role.LEARNER)
    run.until(lambda state: state.stop)
    assert run.artifacts.checkpoints() == []
    run.artifacts.write(run.artifacts.checkpoint(Counters(updates=40)), b"damaged")
    run.launch(Role.LEARNER)
    run.launch(Role.EVALUATOR)
    assert run.finish().artifacts.resume_point().updates == 50
    assert [note.reason for note in run.reports("noted")] == ["checkpoint_damaged"]
