import gymnasium
import numpy as np
import pytest

from harness.outside_cartpole import SPEC, train_across_kills
from replayforge import load_policy


@pytest.mark.timeout(1800)
def test_the_javascript_cartpole_reaches_475_across_a_killed_actor_and_controller(site):
    client, done = train_across_kills(site, SPEC)
    assert done["message"] == "Reached stop.mean_return (475)."
    policy, returns = load_policy(client.export(done["id"], site.root / "policy.zip")), []
    with gymnasium.make("CartPole-v1") as env:  # an independent simulator
        for seed in range(20):
            (observation, _), steps, ends = env.reset(seed=seed), 0, []
            while not any(ends):
                observation, _, *ends, _ = env.step(int(policy.act(observation)[0] == "right"))
                steps += 1
            returns.append(steps)
    print(f"{done['progress']['env_steps']} steps; Gymnasium's CartPole gives {np.mean(returns)}")
    assert np.mean(returns) >= 475
