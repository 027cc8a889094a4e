import subprocess
import sys

import numpy as np
import pytest

from harness.lockstep import RunFailed
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import ExitCode
from replayforge.workers.runtime.runner import Runner
from tests.support.parts import warm_up


def test_no_step_joins_two_episodes_and_resets_are_not_counted(new_run):
    run = new_run("Count", {"lengths": [3, 5]}, actors={"envs": 2}, replay={"warmup_steps": 200})
    rows = warm_up(run).rows()
    lengths = set()
    for lane in range(2):
        mine = {name: column[rows["lane"] == lane] for name, column in rows.items()}
        episodes, steps = mine["observation_0"].T
        assert steps.tolist() == mine["position"].tolist()
        assert mine["reward"].tolist() == (steps > 0).tolist()
        assert (np.diff(episodes) == mine["last"][:-1]).all()
        lengths |= set(steps[mine["last"]].tolist())  # the true last observation is kept
    assert lengths == {3, 5}
    assert not rows["terminal"].any()
    assert run.state.env_steps == rows["reward"].sum() == 200
    assert run.state.episodes == rows["last"].sum()


def test_every_environment_has_a_stream_of_its_own_that_the_seed_reproduces(new_run):
    def first_observations(seed):
        actors = {"count": 3, "envs": 2}
        run = new_run("CartPole-v1", seed=seed, actors=actors, replay={"warmup_steps": 900}).probe()
        for rank in (0, 1, 2, 0):  # the first is restarted
            actor = run.launch(Role.ACTOR, rank)
            actor.step(), actor.step()
        rows = run.rows()
        opens_a_chunks_lane = np.r_[True, np.diff(rows["lane"]) != 0]
        return [tuple(observation) for observation in rows["observation_0"][opens_a_chunks_lane]]

    first, second = first_observations(0), first_observations(1)
    assert len(set(first + second)) == 16
    assert first_observations(0) == first


def test_a_nan_reward_names_the_actor_and_the_step_and_never_enters_replay(new_run):
    run = new_run("Count", {"lengths": [100]}, replay={"warmup_steps": 500}).probe()
    run.spec.env.kwargs["nan_at"] = 50  # the probe would have met it first
    run.launch(Role.ACTOR)
    with pytest.raises(RunFailed, match=r"actor-0: environment 0 failed at step 50 .* is nan"):
        run.finish()
    assert np.isfinite(run.rows()["reward"]).all()


def test_a_slow_actor_sends_part_chunks_and_leaves_the_rest_to_others(new_run):
    run = new_run("Count", actors={"count": 2}, replay={"warmup_steps": 64}).probe()
    run.spec.env.kwargs["seconds_per_step"] = 0.6
    slow = Runner(run.assign(Role.ACTOR), run.redis_url, run.artifacts_url)
    slow.step()
    slow.step()
    assert 0 < run.state.env_steps <= 2
    run.spec.env.kwargs["seconds_per_step"] = 0
    run.launch(Role.ACTOR, 1)
    assert run.until(lambda state: state.env_steps >= 60).state.env_steps < 64
    slow.interrupt()
    assert slow.step() == ExitCode.INTERRUPTED
    run.until(lambda state: state.env_steps == 64)


def test_only_the_learner_loads_tensorflow():
    modules = ["runtime.runner", "actor.worker", "evaluator.worker", "probe.worker"]
    imports = "; ".join(f"import replayforge.workers.{module}" for module in modules)
    check = "import sys; assert not {'tensorflow', 'keras'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"{imports}; {check}"], check=True)


def test_native_environments_meet_every_count_exactly(new_flow_run):
    """No count is a multiple of the number of environments."""
    run = new_flow_run(
        "CartPole-v1",
        actors={"count": 2, "envs": 16},
        replay={"warmup_steps": 203},
        evaluation={"every_env_steps": 333, "episodes": 1},
        stop={"env_steps": 1001},
    )
    assert warm_up(run).spec.actors.vectorization == "native"
    assert np.count_nonzero(run.rows()["position"]) == 203
    run.launch(Role.LEARNER), run.launch(Role.EVALUATOR)
    rows = run.finish().rows()
    assert run.state.env_steps == np.count_nonzero(rows["position"]) == rows["reward"].sum() == 1001
    assert run.state.return_sum == rows["position"][rows["last"]].sum() > 0
    assert {333, 666, 999} <= {report.position.env_steps for report in run.reports("scored")}
    first_observations = rows["observation_0"][rows["position"] == 0]
    assert len(np.unique(first_observations, axis=0)) == len(first_observations) > 32
