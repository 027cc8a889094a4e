"""Batches that mix replay with demonstrations."""

import numpy as np
import pytest

from harness.datasets import store
from replayforge.workers.replay.table import ReplicaShard
from tests.support.parts import (
    add,
    episode,
    new_replay_buffer,
    schema_of,
    warm_up,
)
from tests.toy_envs import played_at_random


@pytest.mark.parametrize("share", [ReplicaShard(), ReplicaShard(1, 2)])
def test_demonstrations_keep_their_share_whatever_is_evicted_or_prioritized(
    new_run, tmp_path, share
):
    store(played_at_random(40) | {"rewards": np.full(40, 77)}, str(tmp_path), "shown")
    replay = {"capacity": 100, "warmup_steps": 100, "priority_exponent": 1}
    run = warm_up(new_run("Shapes", replay=replay, data={"demonstrations": "shown"}))
    experience, rng = new_replay_buffer(run, 50, share), np.random.default_rng(0)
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
    restarted = new_replay_buffer(run, 50, share)
    restarted.restore_priorities({})
    again = restarted.sampler.sample(rng)
    assert np.mean(again.ids[shown] == favourite) == pytest.approx(0.5, abs=0.03)
