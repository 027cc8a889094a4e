"""The transition function, on a run's whole life."""

from hypothesis import given, settings
from hypothesis import strategies as st

from replayforge.service.lifecycle.plan import Observed
from replayforge.service.lifecycle.records import Record, RequestedAction
from replayforge.service.lifecycle.transition import transition
from tests.unit.service.lifecycle.world import LIMITS, SPEC, World

NAMES = st.sampled_from(["probe-0", "actor-0", "learner-0", "learner-1", "evaluator-0"])
HAPPENINGS = st.one_of(
    st.tuples(st.just("tick"), st.sampled_from([0.1, 5, 200])),
    st.tuples(st.just("finish"), NAMES),
    st.tuples(st.just("crash"), NAMES, st.sampled_from([None, True, False])),
    st.tuples(st.just("ask"), st.sampled_from([RequestedAction.SUSPEND, RequestedAction.RESUME])),
    st.tuples(st.just("empty_redis")),
    st.tuples(st.just("scale"), st.integers(1, 3)),
)


@settings(max_examples=150)
@given(st.lists(st.tuples(HAPPENINGS, st.booleans()), max_size=25))
def test_whatever_happens_a_cancel_ends_the_run_and_leaves_nothing(script):
    world = World().start()
    for (name, *arguments), is_noticed in script:
        getattr(world, name)(*arguments)
        if is_noticed:
            world.tick()
    world.ask(RequestedAction.CANCEL)
    assert world.settle().state in ("cancelled", "failed", "succeeded")
    assert world.record.requested_action is None


def test_a_run_succeeds_once_all_have_finished():
    world = World().start()
    world.run.stop = "env_steps"
    for name in ["actor-0", "learner-0", "learner-1"]:
        world.finish(name)
    assert world.settle().state == "stopping"
    world.finish("evaluator-0")
    assert (world.settle().state, world.record.message) == (
        "succeeded",
        "Reached stop.env_steps (400).",
    )


def test_one_dead_replica_restarts_both_and_nothing_else():
    world = World().start()
    world.crash("learner-1")
    world.settle()
    attempts = {name: worker.attempt for name, worker in world.alive.items()}
    assert attempts == {"actor-0": 1, "learner-0": 2, "learner-1": 2, "evaluator-0": 1}


def test_restarts_back_off_and_run_out():
    world = World().start()
    for delay in (0.5, 1):
        world.crash("actor-0", retry=True)
        world.tick()
        world.tick(delay - 0.1)
        assert world.record.message == "Waits to restart actor-0."
        world.tick(0.2)
        assert "actor-0" in world.alive
    world.crash("actor-0", retry=True)
    assert world.settle().state == "failed"
    assert world.record.message == "why (gave up after 2 restarts)"


def test_rare_deaths_never_use_up_the_budget():
    world = World().start()
    for _ in range(5):
        world.tick(3600)
        world.crash("actor-0")
        world.settle()
    assert world.alive["actor-0"].attempt == 6


def test_an_unrecoverable_failure_is_not_retried():
    world = World().start()
    world.crash("learner-0", retry=False)
    assert (world.settle().state, world.record.reason) == ("failed", "r")
    assert all(worker.attempt == 1 for worker in world.launched)


def test_a_cancel_cuts_the_grace_of_a_suspend_short():
    world = World().start()
    world.ask(RequestedAction.SUSPEND)
    for _ in range(10):
        world.tick()
    assert len(world.alive) == 4
    world.ask(RequestedAction.CANCEL)
    for _ in range(7):
        world.tick()
    assert world.record.state == "cancelled"


def test_a_run_waits_visibly_for_redis_and_keeps_its_workers():
    world = World().start()
    world.redis_error = "refused"
    assert world.settle().message == "Waits for Redis: refused"
    assert [event.reason for event in world.events].count("redis_unavailable") == 1
    world.redis_error = None
    assert (world.settle().state, world.record.message, len(world.alive)) == ("running", None, 4)


def test_the_message_says_when_the_whole_run_waits():
    world = World().start()
    world.run.waiting = {"learner-0": "steps", "learner-1": "steps"}
    assert world.settle().message is None
    world.run.waiting["actor-0"] = "room in Redis"
    assert "waits for" in world.settle().message


def test_a_resume_queues_a_run_at_the_back_and_forgets_its_losses_of_redis():
    record = Record(spec=SPEC, state="failed", requested_action="resume", redis_losses=3)
    plan = transition(record, Observed(time=4e9), LIMITS)
    queued = plan.record
    assert (queued.state, queued.reason, queued.requested_action) == ("queued", "resumed", None)
    assert (queued.queued_at.timestamp(), queued.redis_losses, plan.actions) == (4e9, 0, [])


def test_an_error_in_the_controller_stops_the_workers_and_fails_the_run():
    world = World().start()
    world.record = transition(world.record, Observed(0, controller_error="oops"), LIMITS).record
    failed = world.settle()
    assert (failed.state, failed.reason, failed.message) == ("failed", "controller_error", "oops")
