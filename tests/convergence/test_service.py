"""What comes out of the whole service, with every worker in a process of its own."""

import gymnasium
import numpy as np
import pytest
import safetensors.numpy

from harness import CHECKOUT
from harness.site import reach
from replayforge import load_policy
from replayforge.protocol.artifacts import Artifacts, unpack
from tests.toy_envs import memory_task


@pytest.fixture
def client(site):
    site.environment["PYTHONPATH"] = str(CHECKOUT)
    return site.serve(allowed_modules="tests.toy_envs")[1]


def train(client, spec):
    return reach(client, client.submit(spec)["id"], lambda it: it["state"] == "succeeded")


def test_an_endless_reward_under_a_time_limit_is_valued_at_ten(client):
    agent = {"type": "dqn", "gamma": 0.9, "target_every_updates": 10, "epsilon": 0.5}
    spec = {"env": {"id": "tests.toy_envs:Endless-v0"}, "agent": agent, "stop": {"env_steps": 4000}}
    experiment = train(client, spec)
    answer = client.act(experiment["id"], [1])
    assert answer["values"] == pytest.approx([10, 10], abs=0.1)
    assert answer["state_value"] == max(answer["values"])
    assert experiment["progress"]["updates"] == (4000 - 1000) * 32 / 64
    assert experiment["progress"]["final_return"] == 5


def test_recurrent_prioritized_masked_rainbow_remembers_on_two_replicas(client):
    env = {"id": "tests.toy_envs:MemoryChain-v0"}
    experiment = train(client, memory_task() | {"env": env, "learner": {"replicas": 2}})
    assert experiment["progress"]["final_return"] >= 0.9
    learners = [worker for worker in experiment["workers"] if worker["role"] == "learner"]
    assert [learner["restarts"] for learner in learners] == [0, 0]

    played, returns = gymnasium.make(env["id"]), []
    for seed in range(10):
        (observation, _), state, over = played.reset(seed=seed), None, False
        while not over:
            answer = client.act(experiment["id"], observation, state=state)
            observation, reward, over, _, _ = played.step(answer["action"])
            state = answer["state"]
        returns.append(reward)
    assert np.mean(returns) >= 0.8


@pytest.mark.exhaustive
def test_the_demo_ends_in_a_policy_that_balances_the_pole(site):
    experiment = site.json("run", CHECKOUT / "examples/cartpole.yaml")
    site.cli("export", experiment["id"], "--output", "policy.zip")
    policy, env, steps = load_policy(site.root / "policy.zip"), gymnasium.make("CartPole-v1"), 0
    for seed in range(50):
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            observation, _, *ends, _ = env.step(policy.act(observation)[0])
            steps, over = steps + 1, any(ends)
    assert min(steps / 50, experiment["progress"]["final_return"]) >= 475


@pytest.mark.exhaustive
def test_two_replicas_of_a_bandit_count_each_step_once(site, client):
    agent = {"type": "neural_linucb", "encoder_updates": 0}
    spec = {"env": {"id": "tests.toy_envs:Count-v0"}, "agent": agent, "learner": {"replicas": 2}}
    experiment = train(client, spec | {"stop": {"env_steps": 1501}})
    artifacts = Artifacts(str(site.data / "artifacts"), experiment["id"])
    saved = unpack(artifacts.read(artifacts.checkpoints()[-1]))["variables.safetensors"]
    assert safetensors.numpy.load(saved)["regression/0"][:, -1, -1].sum() == 1501
