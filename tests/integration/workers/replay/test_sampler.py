"""Batches with goals, demonstrations, examples and shifted images."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from harness.datasets import store
from replayforge.api_schema.agents.base import Relabelling
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.envs.spaces import describe_observations
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.ops.augmentation import random_shift
from replayforge.workers.ops.noise import FedNoise
from replayforge.workers.replay.goals import GoalKind, pick_goals
from replayforge.workers.replay.table import Share
from tests.support.image_layouts import LAYOUTS
from tests.support.parts import (
    add,
    chunk_of,
    episode,
    items,
    new_experience,
    new_table,
    schema_of,
    warm_up,
    window_from,
)
from tests.toy_envs import played_at_random


@settings(max_examples=30)
@given(
    st.sampled_from([1, 3, 10]),
    st.lists(st.tuples(st.integers(0, 1), st.integers(1, 3)), min_size=20, max_size=40),
)
def test_a_future_goal_is_later_in_the_same_episode_and_can_be_its_last_state(length, turns):
    """Two actors take turns on a ring of 15 steps. An observation names its episode."""
    table, rng, played = new_table(15), np.random.default_rng(0), [0, 0]
    for lane, steps in turns:
        rows = []
        for step in range(played[lane], played[lane] + steps):
            number, position = divmod(step, length)
            row = {"lane": lane, "observation_0": 2 * number + lane}
            rows += [row | {"position": 0}] * (position == 0)
            rows.append(row | {"position": position + 1, "last": position + 1 == length})
        played[lane] += steps
        add(table, chunk_of(rows))
    ring, steps = table.store, np.repeat(items(table), 400)
    assert ring.oldest > 0
    goals, kinds = pick_goals(ring, steps, Relabelling(0.4, 50, 0.99), rng)
    live = np.arange(ring.oldest, ring.end)
    assert np.isin(goals, live[ring.get("position", live) > 0]).all()
    for step in items(table):
        is_same = (ring.get("observation_0", live) == ring.get("observation_0", step))[:, 0]
        later = live[is_same & (live > step)]
        assert set(goals[(steps == step) & (kinds == GoalKind.FUTURE)]) == set(later)
        assert set(goals[(steps == step) & (kinds == GoalKind.NEXT)]) == {later[0]}


@pytest.mark.parametrize(("length", "reach"), [(4, 4), (20, 6)])
def test_goals_come_in_their_shares_and_the_future_is_discounted(length, reach):
    table = new_table(50)
    add(table, episode(length))
    steps, rng = np.zeros(40_000, np.int64), np.random.default_rng(0)
    goals, kinds = pick_goals(table.store, steps, Relabelling(0.2, 6, 0.7), rng)
    assert stats.chisquare(np.bincount(kinds), [20_000, 12_000, 8000]).pvalue > 0.001
    counts, chances = np.bincount(goals[kinds == GoalKind.FUTURE])[1:], 0.7 ** np.arange(reach)
    assert stats.chisquare(counts, chances / chances.sum() * counts.sum()).pvalue > 0.001


@pytest.mark.parametrize("share", [Share(), Share(1, 2)])
def test_demonstrations_keep_their_share_whatever_is_evicted_or_prioritized(
    new_run, tmp_path, share
):
    store(played_at_random(40) | {"rewards": np.full(40, 77)}, str(tmp_path), "shown")
    replay = {"capacity": 100, "warmup_steps": 100, "priority_exponent": 1}
    run = warm_up(new_run("Shapes", replay=replay, data={"demonstrations": "shown"}))
    experience, rng = new_experience(run, 50, share), np.random.default_rng(0)
    sampler, size = experience.sampler, 64 // share.processes
    for _ in range(5):
        add(experience.table, episode(30, schema_of(run)))
    assert experience.table.store.oldest > 100

    sample = sampler.sample(rng)
    shown = sample.windows["demonstration"]
    assert (shown == (sample.windows["reward"][..., 1] == 77)).all()
    assert len(set(sample.ids[shown])) == 40
    assert (sampler.weights(sample, sampler.min_probabilities(sample), 1) == 1).all()

    favourite = sample.ids[shown][0]
    priorities = np.where(shown, np.where(sample.ids == favourite, 39, 1), 1e6)
    experience.update_priorities(sample.ids, priorities)
    sample = sampler.sample(rng)
    assert (sample.windows["demonstration"].sum(axis=1) == size / 4).all()
    is_favourite = shown & (sample.ids == favourite)
    assert is_favourite.sum() / shown.sum() == pytest.approx(0.5, abs=0.03)
    weights = sampler.weights(sample, sampler.min_probabilities(sample), 1)
    assert weights == pytest.approx(np.where(is_favourite, 1 / 39, 1))

    experience.save_priorities()
    restarted = new_experience(run, 50, share)
    restarted.restore_priorities({})
    again = restarted.sampler.sample(rng)
    assert np.mean(again.ids[shown] == favourite) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("layout", [*LAYOUTS, "grey"])
def test_a_shift_moves_height_and_width_alone_and_each_window_in_its_own_way(new_run, layout):
    arrange = LAYOUTS[layout][0] if layout in LAYOUTS else lambda x: x[0, ..., 0]
    pixels = np.random.default_rng(0).integers(256, size=(3, 4, 4, 12, 9, 3), dtype=np.uint8)
    (leaf,) = describe_observations(Box(0, 255, arrange(pixels[0, 0]).shape, np.uint8))
    environment = new_run("Count").probe().environment.model_copy(update={"observations": [leaf]})
    document = {"env": {"id": "Any-v0", "frame_stack": 2}, "agent": {"type": "drq"}}
    document |= {"replay": {"sequence_length": 2}, "stop": {"updates": 1}}
    builder = AgentBuilder(ExperimentSpec.model_validate(document), environment)
    rows = builder.blank_windows(3)
    rows["observation_0"][:] = [[arrange(frame) for frame in window] for window in pixels]

    corners = [(0, 4), (2, 2), (3, 1)]  # of each window's crop, in an image padded by 2
    draws = np.float32((np.repeat(corners, 2, axis=0) + 0.5) / 5)
    window = random_shift(
        window_from(builder, rows), environment, 2, FedNoise(6, {"uniform": draws})
    )
    padded = np.pad(pixels, [(0, 0)] * 3 + [(2, 2)] * 2 + [(0, 0)], mode="edge")
    expected = [
        [arrange(frame[:, top : top + 12, left : left + 9]) for frame in frames]
        for frames, (top, left) in zip(padded, corners, strict=True)
    ]
    assert window.observations[0].dtype == tf.uint8
    np.testing.assert_array_equal(window.observations[0], expected)
