"""Real workers in lock step, while the number of actors changes."""

import numpy as np

from replayforge.api_schema.status import Role
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import ExitCode


def scale(run, count):
    run.spec = run.spec.replace_at("actors.count", count)
    run.control.set_actor_count(count)


def test_the_steps_of_a_removed_actor_go_to_the_others_and_it_cannot_write(new_flow_run):
    run = new_flow_run("Count", actors={"count": 3}, replay={"warmup_steps": 900}).start()
    scale(run, 3)
    run.round()
    killed = [run.workers.pop((Role.ACTOR, rank)) for rank in (1, 2)]
    assert int(run.client.hget(Keys.of(run.id).state, "reserved:actor-2")) > 0
    scale(run, 1)
    assert [actor.step() for actor in killed] == [ExitCode.INTERRUPTED] * 2
    assert run.finish().state.env_steps == np.count_nonzero(run.rows()["position"]) == 1000


def test_the_learner_makes_room_for_new_actors_and_waits_for_them_at_the_end(new_flow_run):
    run = new_flow_run(
        "Count", replay={"warmup_steps": 100}, evaluation={"every_env_steps": 10**5}
    ).start()
    run.until(lambda state: state.updates)

    def limit_once_caught_up():
        for _ in range(5):
            run.workers[Role.LEARNER, 0].step()
        return int(run.client.hget(Keys.of(run.id).state, "step_limit"))

    before = limit_once_caught_up()
    scale(run, 3)
    assert limit_once_caught_up() == before + 2 * 64  # a chunk for each

    run.launch(Role.ACTOR, 1)
    run.until(lambda state: state.stop)
    for _ in range(20):
        run.round()
    assert (Role.LEARNER, 0) in run.workers
    run.launch(Role.ACTOR, 2)
    assert run.finish().state.env_steps == 1000
    assert set(run.rows()["lane"]) == set(range(8))


def test_an_actor_moves_on_the_ladder_at_its_next_heartbeat(new_flow_run, monkeypatch):
    run = new_flow_run("Count", actors={"envs": 3}, replay={"warmup_steps": 100}).start()
    seen, explore = [], ActingGraph.explore

    def recording(graph, rng, env_steps, ranks, *rest):
        seen.append(ranks.tolist())
        explore(graph, rng, env_steps, ranks, *rest)

    monkeypatch.setattr(ActingGraph, "explore", recording)
    run.until(lambda state: [0, 0.5, 1] in seen)
    scale(run, 2)
    run.workers[Role.ACTOR, 0]._link.beat("working")
    run.until(lambda state: [0, 0.2, 0.4] in seen)
    assert [0, 0.5, 1] in seen and run.state.stop is None
