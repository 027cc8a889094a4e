"""The collector's rows, and the inputs that it gives the policy, against what really happened."""

import gymnasium
import numpy as np
import pytest

from replayforge.policy.graph import PolicyOutput
from replayforge.workers.actor.collector import Collector
from replayforge.workers.envs.checked import CheckedEnv
from replayforge.workers.runtime.errors import EnvironmentFault
from tests.support.collecting import describe, describe_with_mask, random_rows
from tests.toy_envs import Shapes

ENVS, FIRST_LANE, WARM_UP_ROUNDS = 3, 6, 10
SHARED_BUFFER = np.zeros(4, np.float32)


class Logged(gymnasium.Wrapper):
    """Logs each true result. `alter(step_count, *result)` gives what `step` returns instead."""

    def __init__(self, env, alter):
        super().__init__(env)
        self.alter, self.steps, self.log, self.returns = alter, 0, [], []

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        self.episode = [(observation.tolist(), 0.0)]
        self.log.append((0, None, 0.0, False, False, observation.tolist()))
        return observation, info

    def step(self, action):
        self.steps += 1
        result = observation, reward, terminated, truncated, _ = self.env.step(action)
        ended, position = terminated or truncated, len(self.episode)
        self.log.append((position, action, reward, terminated, ended, observation.tolist()))
        self.episode.append((observation.tolist(), reward))
        if ended:
            self.returns.append(sum(reward for _, reward in self.episode))
        return self.alter(self.steps, *result)


class CheckingPolicy:
    """Asserts that its inputs are the environments' latest. Its state counts an episode's calls."""

    state_size = 2

    def __init__(self, envs, environment):
        self.envs, self.environment, self.rng = envs, environment, np.random.default_rng(2)

    def __call__(self, frames, mask, previous_reward, state):
        stack = self.environment.frame_stack
        for row, env in enumerate(self.envs):
            padded = [env.episode[0]] * stack + env.episode
            assert frames[0][row].tolist() == [observation for observation, _ in padded[-stack:]]
            assert previous_reward[row] == env.episode[-1][1]
            assert state[row, 0] < len(env.episode)
        actions = self.environment.actions.sample(self.rng, ENVS, mask)
        return PolicyOutput(actions, state + 1, None, None)


def unaltered(step, *result):
    return result


def in_one_buffer(step, observation, *rest):
    SHARED_BUFFER[: len(observation)] = observation
    return SHARED_BUFFER[: len(observation)], *rest


def in_other_types(step, observation, reward, terminated, truncated, info):
    return observation.tolist(), np.array([reward]), np.bool_(terminated), int(truncated), info


def collect(env_id, alter, frame_stack=1, core_state_size=0):
    """Rounds of random length, with random pauses and chunks. Only environment 1 is altered."""
    envs = [
        Logged(gymnasium.make(env_id, max_episode_steps=12), alter if index == 1 else unaltered)
        for index in range(ENVS)
    ]
    environment, rng = describe(envs[0], frame_stack), np.random.default_rng(0)
    checked = [CheckedEnv(env, environment, index) for index, env in enumerate(envs)]
    collector = Collector(environment, checked, range(ENVS), FIRST_LANE, core_state_size, rng)
    assert collector.take_chunk() == (None, [])
    policy, plan = CheckingPolicy(envs, environment), np.random.default_rng(1)
    chunks, returns, steps = [], [], 0
    for round_ in range(150):
        graph, max_steps = policy if round_ >= WARM_UP_ROUNDS else None, plan.integers(1, ENVS + 2)
        steps += (taken := collector.step(graph, max_steps, lambda: plan.random() < 0.1))
        assert 1 <= taken <= max_steps
        if plan.random() < 0.1 or round_ == 149:
            chunk, ended = collector.take_chunk()
            chunks.append(chunk.columns)
            returns += ended
    counts = [env.steps for env in envs]
    assert (sum(counts), max(counts) - min(counts) <= 1) == (steps, True)
    assert sorted(returns) == sorted(total for env in envs for total in env.returns)
    rows = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    return envs, environment, rows


@pytest.mark.parametrize("frame_stack", [1, 3])
@pytest.mark.parametrize("alter", [unaltered, in_one_buffer, in_other_types])
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_the_rows_are_what_the_environments_did(env_id, alter, frame_stack):
    envs, environment, rows = collect(env_id, alter, frame_stack)
    for lane, env in enumerate(envs, FIRST_LANE):
        own = {name: column[rows["lane"] == lane] for name, column in rows.items()}
        position, actions, reward, terminal, last, observation = zip(*env.log, strict=True)
        assert own["position"].tolist() == list(position)
        assert own["reward"].tolist() == np.float32(reward).tolist()
        assert (own["terminal"].tolist(), own["last"].tolist()) == (list(terminal), list(last))
        assert own["observation_0"].tolist() == list(observation)
        is_step = own["position"] > 0
        taken = [action for action in actions if action is not None]
        np.testing.assert_array_equal(environment.actions.decode(own["action"][is_step]), taken)
        assert not own["action"][~is_step].any()


def test_a_row_holds_the_recurrent_state_before_its_observation():
    _, _, rows = collect("CartPole-v1", unaltered, core_state_size=1)
    own = rows["lane"] == FIRST_LANE
    state, position = rows["state"][own], rows["position"][own]
    after_warm_up = np.flatnonzero(position == 0)[2]
    assert state[after_warm_up:].tolist() == position[after_warm_up:, None].tolist()


@pytest.mark.parametrize(
    ("problem", "spoil"),
    [
        ("observation holds NaN", lambda x, *rest: (x * np.float32("nan"), *rest)),
        ("observation has shape", lambda x, *rest: (x[:1], *rest)),
        ("reward is inf, but should be finite", lambda x, reward, *rest: (x, np.inf, *rest)),
        ("ZeroDivisionError", lambda *_: 1 / 0),
    ],
)
def test_a_fault_names_the_environment_and_the_step(problem, spoil):
    def alter(step, *result):
        return spoil(*result) if step == 20 else result

    message = f"^environment 1 failed at step 8 of its episode: {problem}"
    with pytest.raises(EnvironmentFault, match=message):
        collect("Pendulum-v1", alter)


@pytest.mark.parametrize(("action", "state"), [(np.nan, 0), (0, np.inf)])
def test_a_policy_that_overflows_is_stopped_before_it_acts(action, state):
    def policy(*_):
        return PolicyOutput(np.float32([[action]]), np.float32([[state]]), None, None)

    policy.state_size = 1
    environment = describe(env := gymnasium.make("Pendulum-v1"))
    envs = [CheckedEnv(env, environment, 0)]
    with pytest.raises(FloatingPointError, match="the policy gave NaN or infinity"):
        Collector(environment, envs, [0], 0, 0, np.random.default_rng(0)).step(policy, 1, bool)


def test_random_actions_are_legal_and_cover_the_space():
    env = Shapes(masked=True)  # which refuses an illegal action
    rows = random_rows(env, 200, describe_with_mask(env))
    assert set(rows["action"][rows["position"] > 0].tolist()) == {0, 1, 2}
