"""The pace of a run and how it ends, with real workers in lock step and a fake trainer."""

import numpy as np
import pytest

from harness.datasets import store
from replayforge.api_schema.status import Role
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import Counters, ExitCode
from replayforge.workers.learner.hooks import publish
from replayforge.workers.runtime.clock import LockstepClock
from tests.toy_envs import played_at_random


@pytest.mark.parametrize(
    ("actors", "warmup", "budget", "n_step"),
    [
        ({"envs": 1}, 50, 301, 1),
        ({"envs": 256}, 10, 1500, 5),  # no window is whole until long after the warm-up
        ({"count": 3, "envs": 4}, 0, 7, 3),  # less than a chunk, and than one round of steps
    ],
)
def test_a_run_takes_its_exact_budget_and_makes_the_updates_it_owes(
    new_flow_run, actors, warmup, budget, n_step
):
    run = new_flow_run(
        "Count",
        {"lengths": [20]},
        agent={"n_step": n_step, "batch_size": 8},
        actors=actors,
        replay={"warmup_steps": warmup, "samples_per_insert": 3},
        stop={"env_steps": budget},
    )
    state = run.start().finish().state
    assert (state.env_steps, state.stop) == (budget, "env_steps")
    assert state.updates == (budget - warmup) * 3 // 8
    assert np.count_nonzero(run.rows()["position"]) == budget
    assert run.artifacts.resume_point().updates == state.updates
    assert len(run.reports("concluded")) == 1


def test_the_curves_show_the_ratio_the_ladder_and_the_spread_of_priorities(new_run):
    run = new_run(
        "Count",
        agent={"batch_size": 8, "epsilon_ladder": {"base": 0.5, "exponent": 2}},
        actors={"envs": 3},
        replay={"warmup_steps": 100, "samples_per_insert": 2},
        stop={"env_steps": 500},
    )
    values = {}
    for report in run.start().finish().reports("measured"):
        values |= report.point.values
    assert values["samples_per_insert"] == 2
    assert values["epsilon"] == pytest.approx((0.5 + 0.25 + 0.125) / 3)
    assert values["priority_min"] < values["priority"] < values["priority_max"]
    assert 0 <= values["policy_lag"] <= 100


def test_periods_in_updates_are_exact(new_flow_run):
    run = new_flow_run("Count", evaluation={"every_updates": 45}, stop={"updates": 100})
    state = run.start().finish().state
    assert (state.updates, state.env_steps, state.stop) == (100, 1000 + 2 * 100, "updates")
    assert [report.position.updates for report in run.reports("scored")] == [45, 90, 100]


def test_without_the_limiter_the_learner_trains_alone_until_time_is_up(new_flow_run):
    run = new_flow_run("Count", replay={"samples_per_insert": None}, stop={"seconds": 2}).start()
    run.until(lambda state: state.updates > 0)
    actor = run.workers.pop((Role.ACTOR, 0))
    before = run.state
    run.until(lambda state: state.stop)
    assert run.state.updates > before.updates
    assert run.state.env_steps == before.env_steps
    run.workers[Role.ACTOR, 0] = actor
    assert run.finish().state.stop == "seconds"


def test_every_wait_has_a_reason_and_ends_when_the_worker_is_told_to(new_flow_run):
    run = new_flow_run(
        "Count", evaluation={"every_env_steps": 100}, replay={"warmup_steps": 50}
    ).probe()

    def waits_after_rounds(count):
        for _ in range(count):
            run.round()
        return run.state.waiting

    run.launch(Role.ACTOR)
    assert waits_after_rounds(3) == {"actor-0": "the first policy"}
    actor = run.workers.pop((Role.ACTOR, 0))
    learner = run.launch(Role.LEARNER)
    assert waits_after_rounds(3)["learner-0"] == "the actors"
    run.workers[Role.ACTOR, 0] = actor
    assert waits_after_rounds(30) == {"actor-0": "the learner", "learner-0": "the evaluator"}
    assert (len(run.artifacts.snapshots()), run.state.env_steps) == (2, 300)
    for worker in (actor, learner):
        worker.interrupt()
        assert worker.step() == ExitCode.INTERRUPTED
    assert run.artifacts.resume_point().updates == 125


def test_kills_and_an_emptied_redis_neither_hang_nor_count_a_step_twice(new_flow_run):
    run = new_flow_run(
        "Count",
        {"lengths": [7]},
        replay={"warmup_steps": 100},
        evaluation={"every_env_steps": 200, "episodes": 1},
        checkpoint={"every_seconds": 1e6},
    ).start()
    run.until(lambda state: state.env_steps >= 300)
    run.launch(Role.ACTOR)  # killed with steps unsent
    run.launch(Role.LEARNER)  # killed before any checkpoint, so its versions start again
    run.until(lambda state: state.policy_version.startswith("2:") and state.env_steps >= 500)
    assert np.count_nonzero(run.rows()["position"]) == run.state.env_steps

    run.workers[Role.LEARNER, 0].interrupt()
    run.round()
    saved = run.artifacts.resume_point()
    assert saved.updates > 0
    run.open()  # Redis is emptied
    state = run.start().finish().state
    assert state.env_steps == 1000
    assert state.updates == (1000 - 100) / 2
    assert run.reports("measured")[-1].point.values["epsilon"] == pytest.approx(0.05)


class ManualClock(LockstepClock):
    """Stands still until a test moves it, and shortens no wait that lasts more than a second."""

    seconds = 0.0

    def now(self):
        return self.seconds

    def delay(self, seconds):
        return seconds if seconds > 1 else 0.0


def test_actors_get_new_weights_only_as_fast_as_their_size_allows(new_flow_run, monkeypatch):
    monkeypatch.setattr(publish, "_MAX_BYTES_PER_SECOND", 1e-3)
    run = new_flow_run("Count", replay={"warmup_steps": 10}, stop={"updates": 10**6}).probe()
    run.launch(Role.ACTOR)
    clock = run.launch(Role.LEARNER).clock = ManualClock()
    assert run.until(lambda state: state.updates > 100).state.policy_version == "1:0"
    clock.seconds += 3e7
    version = run.until(lambda state: state.updates > 300).state.policy_version
    _, newest = run.client.xrange(Keys.of(run.id).chunks)[-1]
    assert version == f"1:{int(newest[b'policy_updates'])}" != "1:0"


def test_an_offline_learner_that_dies_after_the_limit_makes_its_updates_again(
    new_flow_run, tmp_path
):
    store(played_at_random(), str(tmp_path), "played")
    run = new_flow_run("Shapes", data={"offline": "played"}, stop={"updates": 50}).probe()
    run.launch(Role.LEARNER)
    run.until(lambda state: state.stop)
    assert run.artifacts.checkpoints() == []
    run.artifacts.write(run.artifacts.checkpoint(Counters(updates=40)), b"damaged")
    run.launch(Role.LEARNER)
    run.launch(Role.EVALUATOR)
    assert run.finish().artifacts.resume_point().updates == 50
    assert [note.reason for note in run.reports("noted")] == ["checkpoint_damaged"]
