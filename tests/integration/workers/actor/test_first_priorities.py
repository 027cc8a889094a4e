"""Real actors' first priorities, against the learner's for the same windows and weights."""

import numpy as np
import pytest

from replayforge.api_schema.status import Role
from replayforge.policy.codec import observation_encoder
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.messages import Counters
from replayforge.protocol.steps import Step
from replayforge.workers.actor.external_collector import ExternalCollector
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.checkpoints import read_values
from replayforge.workers.ops.losses import window_priorities
from replayforge.workers.replay.actor_priorities import ActorPriorities
from replayforge.workers.replay.chunk import row_schema
from replayforge.workers.replay.store import RowStore
from replayforge.workers.replay.table import PrioritizedTable
from replayforge.workers.transport.control_link import ControlLink
from replayforge.workers.transport.step_budget import StepBudget
from replayforge.workers.transport.weights import WeightPublisher
from tests.support.agents import loss_of, new_builder
from tests.support.fake_learner import CachedExporter
from tests.support.parts import WHOLE, add, follow, items, window_from

UNIT, WARMUP_STEPS, STEPS = 0.25, 20, 400
RECURRENT = {"type": "r2d2", "network": {"hidden": [8], "recurrent": {"units": 8}}}
CASES = {
    "masks": (("Shapes", {"masked": True}, 3), {"type": "ape_x", "reward_clip": 0.5}, 3),
    "sequences": (("Shapes", {"actions": "multi"}, 2), RECURRENT, 3),
    "native": (("CartPole-v1", {"max_episode_steps": 20}), {"type": "ape_x"}, 16),
}


def policy_of(builder):
    """An agent whose target equals its network, with the graph and the weights of its actors."""
    agent, exporter = builder.build(), CachedExporter(builder)
    agent.set_reward_unit(UNIT)
    values = read_values(agent.variables())
    weights = exporter.encode({name: values[name] for name in exporter.actors_weight_names})
    return agent, exporter.actors_graph, weights


def table_of(builder):
    spec = builder.spec
    schema = row_schema(builder.environment, spec.agent.network.core_state_size, has_values=True)
    first = ActorPriorities(spec, lambda: UNIT)
    table = PrioritizedTable(RowStore(schema, 1000), builder.shape, 1.0, WHOLE, first)
    table.largest_weight = 1e6
    return table


def assert_as_the_learner(builder, agent, table):
    """Returns the windows of the items that got the largest priority instead."""
    ids = items(table)
    rows, found = table.store.windows(ids, builder.shape), table.weights(ids)
    window = window_from(builder, rows)
    errors, valid = loss_of(agent, window).errors.numpy(), window.valid().numpy()
    expected = window_priorities(*(x.reshape(len(ids), -1) for x in (errors, valid))).numpy()
    is_known = found < table.largest_weight
    assert is_known.sum() > 20
    assert found[is_known] == pytest.approx(expected[is_known], rel=1e-3, abs=1e-4)
    return {name: column[~is_known] for name, column in rows.items()}


@pytest.mark.parametrize("case", CASES)
def test_an_actor_gives_the_priorities_that_the_learner_would(new_run, case):
    env, agent, envs = CASES[case]
    replay = {"warmup_steps": WARMUP_STEPS}
    run = new_run(*env, agent=agent, actors={"envs": envs}, replay=replay).probe()
    assert (run.spec.actors.vectorization == "native") == (case == "native")
    builder = AgentBuilder(run.spec, run.environment)
    agent, graph, weights = policy_of(builder)
    link = ControlLink(run.client, run.assign(Role.LEARNER))
    WeightPublisher(link).publish_graph(graph)
    WeightPublisher(link).publish(weights, 0)
    StepBudget(link, run.spec).set_limit(STEPS, Counters(), 0)
    run.launch(Role.ACTOR)
    run.until(lambda state: state.env_steps == STEPS)

    view = follow(run)._replace(table=table_of(builder))
    view.read()
    unknown, store = assert_as_the_learner(builder, agent, view.table), view.table.store
    is_truncated = store.get("last", unknown["id"][:, -1]) & ~unknown["terminal"][:, -1]
    assert 0 < np.count_nonzero(~is_truncated) <= 2 * WARMUP_STEPS and is_truncated.any()


def test_outside_episodes_get_the_priorities_that_the_learner_would():
    builder = new_builder({"type": "ape_x", "reward_scale": "auto"}, actors={"envs": 3})
    agent, graph, weights = policy_of(builder)
    rng, table = np.random.default_rng(0), table_of(builder)
    collector = ExternalCollector(builder.spec, builder.environment, 0, rng)
    collector.graph = ActingGraph(graph, with_values=True)
    collector.graph.load_weights(weights)
    encode = observation_encoder(builder.environment)
    for number in range(11):
        ends = number == 10
        collector.act(
            [
                Step(str(x), number, encode(rng.random(3)), None, rng.normal(), ends, ends, {})
                for x in rng.permutation(5)
            ]
        )
        if chunk := collector.take_chunk()[0]:
            add(table, chunk)
    assert not len(assert_as_the_learner(builder, agent, table)["id"])


def test_a_learner_gives_new_items_their_actors_priorities(new_flow_run):
    """The trainer of a flow run gives only whole numbers."""
    agent, replay = {"type": "ape_x"}, {"warmup_steps": 50, "samples_per_insert": 1}
    run = new_flow_run(*CASES["native"][0], agent=agent, actors={"envs": 16}, replay=replay)
    table = follow(run.start().finish()).table
    priorities = table.weights(items(table)) ** (1 / run.spec.replay.priority_exponent)
    assert np.count_nonzero(abs(priorities - priorities.round()) > 0.01) > 20
