import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.replay.chunk import Chunk, allocate
from replayforge.workers.replay.reward_unit import RewardMeter, reward_unit
from replayforge.workers.replay.store import RowStore

SCHEMA = {"lane": ((), np.int32), "position": ((), np.int64), "reward": ((), np.float32)}
SCHEMA |= {"terminal": ((), np.bool_), "last": ((), np.bool_)}
ROUTINE, BETWEEN = range(500, 516), range(1, 17)  # updates


def steps(usual, **at):
    """1,000 rewards, of which a few, such as `at_30`, are unusual."""
    rewards = np.full(1000, usual, np.float32)
    rewards[[int(name[3:]) for name in at]] = list(at.values())
    return rewards


def meter_of(*rewards, agent=None, replay=None):
    """Each array of rewards is one episode, in a store of its own."""
    stores = [RowStore(SCHEMA, 2000) for _ in rewards]
    for store, episode in zip(stores, rewards, strict=True):
        columns = allocate(SCHEMA, len(episode) + 1)
        columns["position"][:], columns["reward"][1:] = range(len(episode) + 1), episode
        store.append(0, Chunk(columns))
    document = {"env": {"id": "Any-v0"}, "stop": {"env_steps": 9999}, "replay": replay or {}}
    document["agent"] = {"type": "dqn"} | (agent or {})
    return RewardMeter(stores, ExperimentSpec.model_validate(document))


@pytest.mark.parametrize(
    ("rewards", "settings", "unit"),
    [
        (steps(0), {}, 0),
        (steps(-1), {}, 1),
        (np.tile([3, -3], 500), {}, 3),
        (steps(1), {"agent": {"gamma": 0.999}}, 10),  # returns of 1,000
        (steps(0, at_5=1e-6), {}, 1e-7),  # a sparse prize
        (steps(1, at_5=1e9, at_500=-1e9), {}, 1),  # glitches
        (steps(0, at_5=1, at_500=6000), {}, 20),  # too few rewards for either to be clipped
        (steps(1, at_5=900), {}, 3),  # too small for a glitch, and too rare to trust
        (steps(1, at_5=1e9, at_300=1e9, at_900=1e9), {}, 1e7),
        (steps(1, at_5=1e9), {"replay": {"clip_outliers": False}}, 1e7),
        (np.tile([2, -2] * 40 + [-100], 25), {}, 2),  # small rewards on the way to a large one
        (steps(0, at_5=500), {"agent": {"reward_clip": 2}}, 2),
    ],
)
def test_the_unit_follows_the_rewards_that_training_sees(rewards, settings, unit):
    assert meter_of(rewards, **settings).unit_for(rewards, ROUTINE, 0) == pytest.approx(unit, 1e-5)


@pytest.mark.parametrize(("reward", "unit"), [(3, 1), (5, 5), (0.02, 1), (0.01, 0.01), (0, 1)])
def test_the_unit_stays_until_it_is_far_off(reward, unit):
    assert meter_of(steps(reward)).unit_for(np.zeros(1), ROUTINE, 1) == pytest.approx(unit)


def test_a_first_reward_or_a_large_prize_is_measured_before_an_update_sees_it():
    meter = meter_of(steps(1, at_5=1e4, at_300=1e4, at_900=1e4))
    assert meter.unit_for(np.ones(8), BETWEEN, 1) == 1
    assert meter.unit_for(np.array([1, 1e4]), BETWEEN, 1) == 100
    assert meter.unit_for(np.ones(8), BETWEEN, 0) == 100


def test_a_spike_that_cannot_move_the_unit_starts_no_scan(monkeypatch):
    meter = meter_of(steps(1, at_5=900))
    monkeypatch.setattr(meter, "_measure", pytest.fail)
    assert meter.unit_for(np.array([900]), BETWEEN, 1) == 1


def test_demonstrations_count():
    assert meter_of(steps(0), steps(0, at_9=50)).unit_for(np.zeros(1), ROUTINE, 0) == 5


@given(st.integers(0, 99), st.floats(1e-6, 1e6), st.floats(0, 1))
def test_the_unit_is_proportional_to_the_rewards(seed, factor, gamma):
    rng = np.random.default_rng(seed)
    rewards, terminal = rng.standard_cauchy(300) * (rng.random(300) < 0.2), rng.random(300) < 0.1
    unit = reward_unit(rewards, terminal, gamma, True)
    assert reward_unit(factor * rewards, terminal, gamma, True) == pytest.approx(
        factor * unit, 1e-6
    )
