"""Vector environments made of toy ones, and a comparison of two collectors' rows."""

import zlib

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TimeLimit

from replayforge.policy.graph import PolicyOutput
from replayforge.workers.actor.collector import Collector
from replayforge.workers.actor.vector_collector import VectorCollector
from tests.toy_envs import Shapes

ENVS, FIRST_LANE, CORE_STATE_SIZE = 3, 6, 2


class Altered(SyncVectorEnv):
    """`alter(call_count, *result)` gives what `step` returns. It reuses its buffers."""

    def __init__(self, make, count, alter=None, **options):
        super().__init__([make] * count, copy=False, **options)
        self.alter, self.calls = alter, 0

    def step(self, actions):
        self.calls += 1
        result = super().step(actions)
        return self.alter(self.calls, *result) if self.alter else result

    def action_masks(self):
        return np.array(self.call("action_masks"))


def shapes_vector(num_envs, max_episode_steps=None, masked=False):
    """The vector entry point of `VectorShapes-v0`. A test gives it flaws through `FLAWS`."""
    limit = (max_episode_steps or 10**9) + FLAWS.get("extra_steps", 0)
    kwargs = {"masked": masked} | FLAWS.get("kwargs", {})
    count = FLAWS.get("count", num_envs)
    return Altered(lambda: TimeLimit(Shapes(**kwargs), limit), count, **FLAWS.get("options", {}))


FLAWS = {}
gymnasium.register(
    "VectorShapes-v0", Shapes, max_episode_steps=1000, vector_entry_point=shapes_vector
)


class HashingPolicy:
    """Each row's outputs follow from all of its inputs, so one wrong input changes what follows."""

    state_size = CORE_STATE_SIZE + 1

    def __init__(self, environment):
        self.space = environment.actions

    def __call__(self, frames, mask, previous_reward, state):
        assert not self.space.maskable or mask.any(axis=1).all()
        actions, states = [], []
        for row in zip(*frames, mask, np.float32(previous_reward), state, strict=True):
            rng = np.random.default_rng(zlib.crc32(b"".join(x.tobytes() for x in row)))
            actions.append(self.space.sample(rng, 1, row[-3][None])[0])
            states.append(rng.random(self.state_size, np.float32))
        return PolicyOutput(np.array(actions), np.array(states), None, None)


def collect(collector, environment, grants):
    """Takes a chunk after each grant, as an actor does. Returns all rows, and the returns."""
    policy, chunks, returns = HashingPolicy(environment), [], []
    for grant in grants:
        assert collector.take_chunk() == (None, [])
        done = 0
        while done < grant:
            done += collector.step(policy, grant - done, bool)
        chunk, ended = collector.take_chunk()
        assert chunk.steps == grant
        chunks.append(chunk.columns)
        returns += ended
    return {name: np.concatenate([x[name] for x in chunks]) for name in chunks[0]}, returns


def assert_same_rows(environment, vector_envs, plain_envs, steps=120):
    """The plain environments get the seeds 0, 1 and so on. Gives the vector's `collect`."""
    rest = FIRST_LANE, CORE_STATE_SIZE, np.random.default_rng(0)
    grants = np.random.default_rng(1).integers(1, 3 * ENVS + 1, steps // 5).tolist()
    rows, returns = collect(VectorCollector(environment, vector_envs, *rest), environment, grants)
    plain = Collector(environment, plain_envs, range(len(plain_envs)), *rest)
    expected, _ = collect(plain, environment, [len(rows["lane"]) + ENVS])
    assert list(rows) == list(expected)
    assert rows["last"].sum() >= len(plain_envs)
    for lane in range(FIRST_LANE, FIRST_LANE + len(plain_envs)):
        own, theirs = rows["lane"] == lane, expected["lane"] == lane
        assert abs(own.sum() - len(own) / len(plain_envs)) < 1
        for name, column in rows.items():
            wanted = expected[name][theirs][: own.sum()]
            np.testing.assert_array_equal(column[own], wanted, name, strict=True)
    return rows, returns
