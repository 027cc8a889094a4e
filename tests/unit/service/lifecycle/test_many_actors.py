"""A run with many actors: what they share, and what a transition costs."""

import pytest

from replayforge.service.metrics.experiments import experiment_metrics
from tests.support.line_counter import lines_run
from tests.unit.service.lifecycle.world import EVICTED, UNSCHEDULABLE, World


def actors_of(world):
    return [name for name in world.alive if name.startswith("actor")]


def test_actors_start_in_one_launch_and_only_the_dead_restart():
    world = World(actors=8).start()
    for rank in (2, 3, 6):
        world.crash(f"actor-{rank}")
    world.settle()
    for rank in (3, 4):
        world.crash(f"actor-{rank}")
    world.settle()
    assert [launch[1:] for launch in world.launches if launch[0] == "actor"] == [
        (range(8), 1),
        (range(2, 4), 2),
        (range(6, 7), 2),
        (range(3, 4), 3),
        (range(4, 5), 2),
    ]


def test_what_befalls_all_actors_is_said_briefly():
    world = World(actors=40).start()
    world.notices = dict.fromkeys(actors_of(world), UNSCHEDULABLE)
    world.tick()
    assert [event.reason for event in world.events].count("unschedulable") == 1
    world.notices = {}
    for name in actors_of(world):
        world.crash(name)
    world.tick()
    assert world.record.message.endswith("actor-3, actor-4 and 35 more.")


@pytest.mark.parametrize(
    ("notice", "crash"), [(None, ()), (UNSCHEDULABLE, ()), (EVICTED, (None,)), (None, (True,))]
)
def test_a_transition_is_linear_in_the_actors(notice, crash):
    def cost(actors):
        world = World(actors=actors).start()
        for name in actors_of(world):
            world.notices[name] = notice
            if crash:
                world.crash(name, *crash)
        return lines_run(world.tick)

    small, medium, large = map(cost, (50, 100, 150))
    assert large - medium <= 1.01 * (medium - small)


def test_more_actors_add_no_series():
    def series(actors):
        families = experiment_metrics([World(actors=actors).start().record])
        return sum(len(family.samples) for family in families)

    assert series(50) == series(1)
