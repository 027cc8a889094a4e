"""The collector for plain vectors, against the general one."""

import gymnasium
import numpy as np
import pytest

from replayforge.policy.graph import Decision
from replayforge.workers.actor.collector import Collector
from replayforge.workers.actor.vector_collector import VectorCollector
from replayforge.workers.envs.checked import CheckedEnv
from replayforge.workers.runtime.errors import EnvironmentFault

ENVS = 3


class SignPolicy:
    """Acts on what it sees, so that a stale observation would show."""

    state_size = 0

    def __init__(self, is_discrete):
        self.is_discrete = is_discrete

    def __call__(self, frames, mask, previous_reward, state):
        seen = np.sin(1000 * frames[0][:, 0, :1])
        return Decision(
            (seen[:, 0] > 0).astype(np.int32) if self.is_discrete else seen, state, None, None
        )


class Altered(gymnasium.Wrapper):
    def __init__(self, env, alter):
        super().__init__(env)
        self.alter, self.steps = alter, 0

    def step(self, action):
        self.steps += 1
        return self.alter(self.steps, *self.env.step(action))


def collect(kind, environment, env_id, alter):
    envs = [gymnasium.make(env_id, max_episode_steps=12) for _ in range(ENVS)]
    envs[1] = Altered(envs[1], alter)
    checked = [CheckedEnv(env, environment, index) for index, env in enumerate(envs)]
    collector = kind(environment, checked, range(ENVS), 6, 0, np.random.default_rng(0))
    policy, plan, sent = SignPolicy(env_id == "CartPole-v1"), np.random.default_rng(1), []
    for turn in range(150):
        most = plan.integers(1, ENVS + 2)
        sent.append(collector.step(policy if turn > 9 else None, most, lambda: plan.random() < 0.1))
        if plan.random() < 0.1:
            chunk, returns = collector.take_chunk()
            sent.append((chunk.encode(), returns, collector.episode_draws.tolist()))
    return sent


REUSED = np.zeros(4, np.float32)


def in_one_buffer(step, observation, *rest):
    REUSED[: len(observation)] = observation
    return REUSED[: len(observation)], *rest


def in_other_types(step, observation, reward, terminated, truncated, info):
    return observation.tolist(), np.array([reward]), np.bool_(terminated), int(truncated), info


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_it_sends_the_same_chunks(new_run, env_id):
    agent = {"type": "dqn" if env_id == "CartPole-v1" else "sac"}
    environment = new_run(env_id, agent=agent).probe().environment
    assert VectorCollector.suits(environment, core_state_size=0)
    assert not VectorCollector.suits(environment, core_state_size=8)
    assert not VectorCollector.suits(environment.model_copy(update={"frame_stack": 2}), 0)
    for alter in (in_one_buffer, in_other_types):
        expected = collect(Collector, environment, env_id, alter)
        assert collect(VectorCollector, environment, env_id, alter) == expected


def test_it_names_the_same_faults(new_run):
    environment = new_run("CartPole-v1").probe().environment
    faults = {
        "holds NaN": lambda x, *rest: (x * np.float32("nan"), *rest),
        "has shape": lambda x, *rest: (x[:1], *rest),
        "should be finite": lambda x, reward, *rest: (x, np.inf, *rest),
        "ZeroDivisionError": lambda *_: 1 / 0,
    }
    for problem, spoil in faults.items():
        messages = set()
        for kind in (Collector, VectorCollector):
            with pytest.raises(
                EnvironmentFault, match=f"environment 1 failed .*{problem}"
            ) as caught:
                collect(kind, environment, "CartPole-v1", at_step(20, spoil))
            messages.add(str(caught.value))
        assert len(messages) == 1


def at_step(when, spoil):
    return lambda step, *outcome: spoil(*outcome) if step == when else outcome
