"""Whole runs in lock step: scoring, warnings, repeatability, and what they learn."""

import gc

import pytest

from harness.lockstep import RunFailed
from replayforge.api_schema.status import Role
from replayforge.policy import archive
from replayforge.policy.graph import ActingGraph
from replayforge.policy.policy import answer_for
from replayforge.protocol.artifacts import unpack
from replayforge.workers.evaluator.worker import Evaluator
from replayforge.workers.learner import checkpoint_writer
from replayforge.workers.learner.devices import Devices
from replayforge.workers.learner.trainer import Trainer
from tests.support.parts import two_devices
from tests.toy_envs import memory_task

QUICK = {"learning_rate": 0.01, "target_every_updates": 10}


def values_at(run, observation, mask=None):
    return answer_for(run.policy("latest"), observation, None, mask, None).values


def test_one_seed_gives_one_result(new_run):
    def weights():
        replay = {"priority_exponent": 0.5}
        run = new_run("CartPole-v1", agent={"noisy": True}, replay=replay, actors={"count": 2})
        run.start().finish()
        return unpack(run.artifacts.read(run.artifacts.policy("latest")))[archive.WEIGHTS]

    assert weights() == weights()


def test_the_best_is_a_scored_snapshot_and_the_target_must_hold_twice(new_run, monkeypatch):
    returns, seeds = iter([3, 7, 7, 12, 0, 5, 10, 11, 4]), []

    def scripted_episode(self, graph, seed):
        seeds.append(seed)
        return next(returns), 1, None

    monkeypatch.setattr(Evaluator, "_play_episode", scripted_episode)
    run = new_run(
        "Count",
        replay={"warmup_steps": 50},
        evaluation={"every_env_steps": 100, "episodes": 1},
        stop={"mean_return": 10},
    ).start()
    run.until(lambda state: len(run.reports("scored")) == 3)
    run.launch(Role.EVALUATOR)  # its next attempt remembers the best
    run.finish()
    scores = [(r.position.env_steps, r.score.mean_return, r.is_best) for r in run.reports("scored")]
    assert scores == [
        (100, 3, True),
        (200, 7, True),
        (300, 7, True),
        (400, 6, False),
        (500, 5, False),
        (600, 10.5, True),
    ]
    best = run.artifacts.manifest(run.artifacts.policy("best")).position
    assert (best.env_steps, best.updates) == (600, 275)
    assert (run.state.stop, run.final_return) == ("mean_return", 4)
    assert len(set(seeds)) == 9
    assert run.artifacts.snapshots() == []


def test_nothing_is_traced_or_loaded_again_as_schedules_move(new_run, monkeypatch):
    calls = []

    def count_calls(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.append(name) or original(*given))

    monkeypatch.setattr(
        checkpoint_writer, "_SEGMENT_BYTES", 2**16
    )  # so that its buffer fills in this run
    count_calls(Trainer, "_update")
    count_calls(ActingGraph, "__init__")
    run = new_run(
        "CartPole-v1",
        actors={"envs": 16},
        replay={"priority_exponent": 0.5, "samples_per_insert": 1, "capacity": 5000},
        evaluation={"every_env_steps": None},
        stop={"env_steps": 50_001},
    ).start()
    versions, steps, objects = set(), set(), {}
    while run.state.stop is None:
        if (ten_thousands := run.state.env_steps // 10_000) not in objects:
            gc.collect()
            objects[ten_thousands] = len(gc.get_objects())
        before = run.state.updates
        run.round()
        versions.add(run.state.policy_version)
        steps.add(run.state.updates - before)
    assert len(versions) > 20
    assert len(steps) > 1  # calls differ in their number of updates
    assert sorted(calls) == ["__init__", "_update"]
    assert run.state.replay_size <= 5000
    assert objects[4] - objects[1] < 200  # less than one for each chunk in between


def test_a_learner_never_falls_back_on_the_cpu(new_run):
    with pytest.raises(RunFailed, match="is 16, but TensorFlow sees"):
        new_run("Count", learner={"gpus": 16}).start().finish()


def test_an_endless_reward_past_the_support_brings_a_warning(new_run):
    distribution = {"v_min": 0, "v_max": 4}
    agent = QUICK | {"type": "c51", "gamma": 0.9, "distribution": distribution}
    run = new_run("Endless", agent=agent).start().finish()
    assert [note.reason for note in run.reports("noted")] == ["support_clipped"]
    assert "[0, 4]" in run.reports("noted")[0].message


@pytest.mark.parametrize("agent", ["rainbow", pytest.param("c51", marks=pytest.mark.exhaustive)])
def test_an_endless_reward_under_a_time_limit_is_valued_at_ten(new_run, agent):
    agent = QUICK | {"type": agent, "gamma": 0.9, "epsilon": 0.5, "reward_scale": 0.1}
    run = new_run("Endless", agent=agent, stop={"env_steps": 4000}).start().finish()
    assert values_at(run, [1]) == pytest.approx([10, 10], abs=0.3)
    assert run.reports("noted") == []


def test_the_target_uses_the_next_states_mask(new_run):
    agent = QUICK | {"gamma": 0.9, "dueling": True, "double": True, "epsilon": 1, "loss": "squared"}
    run = new_run("Trap", agent=agent, stop={"env_steps": 3000}).start().finish()
    assert values_at(run, 1, [1, 1]) == pytest.approx([0, 100], abs=1)
    assert values_at(run, 0, [1, 0]) == [pytest.approx(0, abs=1), None]


def test_sac_values_a_reward_and_its_entropy_bonus_exactly(new_run):
    agent = {"type": "sac", "gamma": 0.5, "learn_temperature": False, "tau": 0.1, "batch_size": 64}
    agent |= {"learning_rate": 0.01}
    run = new_run("Endless", {"continuous": True}, agent=agent, stop={"env_steps": 2500})
    run.start().finish()
    # No action is better, so the policy nears uniform on [-1, 1], whose entropy is log 2.
    value = answer_for(run.policy("latest"), [1], None, None, None).state_value
    assert value == pytest.approx(2 + 0.69, abs=0.1)


@pytest.mark.exhaustive
def test_the_memory_task_is_solved_on_two_devices_of_one_process(new_run, monkeypatch):
    monkeypatch.setattr(Devices, "claim", lambda spec, share: Devices(two_devices(), share))
    assert new_run("MemoryChain", **memory_task()).start().finish().final_return >= 0.9


@pytest.mark.exhaustive
def test_the_memory_task_is_out_of_reach_without_memory(new_run):
    run = new_run("MemoryChain", **memory_task(recurrent=False))
    assert abs(run.start().finish().final_return) < 0.3  # three standard errors
