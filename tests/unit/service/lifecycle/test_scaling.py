"""Changing the number of actors while a run trains."""

from replayforge.service.metrics.experiments import experiment_metrics
from tests.unit.service.lifecycle.world import LIMITS, UNSCHEDULABLE, World


def attempts(world):
    return {x.rank: x.attempt for x in world.alive.values() if x.role == "actor"}


def test_new_actors_start_together_and_disturb_nobody():
    world = World(actors=2).start()
    earlier = len(world.launches)
    world.scale(5)
    world.settle()
    assert world.launches[earlier:] == [("actor", range(2, 5), 1)]
    assert [x.message for x in world.events if x.reason == "actors_scaled"] == [
        "Goes from 2 actor(s) to 5."
    ]


def test_surplus_actors_count_until_the_last_has_gone_and_are_killed_if_slow():
    world = World(actors=4).start()
    world.scale(2)
    world.tick()
    world.crash("actor-3", retry=False)
    world.tick(LIMITS.suspend_seconds - 1)
    assert (attempts(world), world.run.actor_count) == ({0: 1, 1: 1, 2: 1}, 4)
    world.tick(2)
    world.tick()
    assert (attempts(world), world.run.actor_count) == ({0: 1, 1: 1}, 2)
    assert (world.record.state, world.record.reason) == ("running", None)
    assert [x.name for x in world.record.workers if x.role == "actor"] == ["actor-0", "actor-1"]


def test_an_actor_that_comes_back_is_a_new_attempt_whether_or_not_it_had_gone():
    world = World(actors=4).start()
    world.scale(3)
    world.settle()
    world.scale(1)
    world.tick()
    world.crash("actor-2")
    world.tick()
    world.scale(4)
    world.settle()
    assert attempts(world) == {0: 1, 1: 1, 2: 2, 3: 2}


def test_scaling_back_saves_a_run_whose_new_actors_find_no_node():
    world = World().start()
    world.scale(2)
    world.notices["actor-1"] = UNSCHEDULABLE
    world.tick()
    world.tick()
    world.tick(LIMITS.start_seconds - 2)
    world.scale(1)
    assert (world.settle().state, attempts(world)) == ("running", {0: 1})


def test_a_run_that_has_met_its_limit_gets_no_more_actors():
    world = World().start()
    world.run.stop = "env_steps"
    world.scale(3)
    for name in list(world.alive):
        world.finish(name)
    assert world.settle().state == "succeeded"


def test_the_counter_of_restarts_does_not_fall_when_an_actor_leaves():
    world = World(actors=2).start()
    world.crash("actor-1")
    world.settle()
    world.scale(1)
    *_, restarts = experiment_metrics([world.settle()])
    assert {x.labels["role"]: x.value for x in restarts.samples}["actor"] == 1
