"""The sizes that an agent's options describe are those of the networks that it builds."""

import pytest
import tensorflow as tf
from gymnasium import spaces

from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.agents.sizes import Size
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.resolution import resolve_for_environment
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.envs.spaces import describe_actions
from replayforge.workers.learner import network_sizes
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.probe.network_memory import network_sizes_of
from tests.support.agents import act

DATASET = "0" * 12
STATISTICS = {"normalizer", "reward-scale", "support", "target_support"}  # too small to count
VECTOR = {"kind": "vector", "shape": [2, 3], "dtype": "float32"}
CATEGORIES = {"kind": "categorical", "shape": [2], "dtype": "int32", "sizes": [3, 4]}
CATEGORIES["starts"] = [0, 1]
ACTIONS = {
    "discrete": {"kind": "discrete", "count": 3},
    "continuous": {"kind": "continuous", "shape": [2], "dtype": "float32"}
    | {"low": [-1, -1], "high": [1, 1]},
    "multi_discrete": describe_actions(spaces.MultiDiscrete([3, 3, 5])),
    "mixed": describe_actions(spaces.Tuple([spaces.MultiBinary(2), spaces.Box(-1, 1, (3,))])),
}
REWARDS = {"lowest": 0, "highest": 1, "mean_loss": 0, "mean_gain": 1}
REWARDS |= {"lowest_terminal": 0, "highest_terminal": 0}
AUXILIARY = [{"type": "reward"}, {"type": "observation_change"}]


def image(*shape, **more):
    return {"kind": "image", "shape": shape, "dtype": "uint8", **more}


def case(agent, leaves=(VECTOR, CATEGORIES), actions=None, data=None, network=None, **options):
    kind = AGENT_TYPES[agent]
    if agent == "drq" and leaves[0] == VECTOR:
        leaves = [image(9, 8, 3)]
    keys = ("observation", "achieved_goal", "desired_goal") if agent == "c_learning" else ("all",)
    environment = {
        "observations": [x | {"path": [key, i]} for key in keys for i, x in enumerate(leaves)],
        "actions": ACTIONS[actions or kind.action_kinds[0]],
        "frame_stack": 2,
        "rewards": REWARDS,
    }
    document = {
        "env": {"id": "Any-v0", "frame_stack": 2},
        "agent": {"type": agent, "network": {"hidden": [24, 16]} | (network or {}), **options},
        "data": dict.fromkeys([data] if data else kind.needs_data[:1], DATASET),
        "stop": {"updates": 100},
    }
    if (network or {}).get("body") or agent == "simba_v2":
        document["agent"]["network"]["hidden"] = [12] * 3
    if agent == "r2d2" or "recurrent" in (network or {}):
        document["replay"] = {"sequence_length": 2, "burn_in": 1}
    name = "-".join([agent, *filter(None, [actions, data]), *(network or {}), *options])
    return pytest.param(document, environment, id=name)


CASES = [
    *map(case, AGENT_TYPES),
    case("rainbow", [image(40, 37, 3), image(2, 7, 6, channels_first=True), VECTOR], n_step=1),
    case("dqn", [image(31, 52, 2)], network={"image_encoder": "data_efficient"}),
    case("drq", [image(17, 20)], entropy_free_critics={}, learn_temperature=False),
    case("c51_ids", network={"recurrent": {"cell": "gru", "sees_reward": True}}, noisy=True),
    case("momentum_dqn", network={"hidden": []}, dueling=True, noisy=True, auxiliary=AUXILIARY),
    case("bootstrapped_dqn", prior_scale=0, dueling=True),
    case("qt_opt", network={"hidden": []}, auxiliary=AUXILIARY),
    case("cql", gap_budget=1),
    case("rce", example_actions="behavior"),
    case("c_learning", [image(5, 5, 1)], network={"recurrent": {"units": 8}}),
    case("sqil", actions="discrete", data="demonstrations"),
    case("sqil", actions="continuous", data="demonstrations"),
    case("bc", actions="continuous", loss="likelihood"),
    case("bc", actions="mixed"),
    case("iql", actions="mixed", policy_hidden=[5], normalize_advantages=False),
    case("rainbow", actions="multi_discrete", auxiliary=AUXILIARY),
    case("coupled_dqn", actions="multi_discrete", network={"hidden": []}, noisy=True),
    case("rainbow", network={"normalization": "batch", "unit_weights": True}),
    case("neural_linucb", network={"normalization": "layer", "unit_weights": True}),
    case("cql", network={"normalization": "layer", "unit_weights": True}),
    case("td3", critic_count=3, policy_hidden=[5], distribution={"type": "quantile"}),
    case("rainbow", network={"body": "residual", "normalization": "batch"}),
    case("cql", network={"body": "residual"}, policy_hidden=[6, 6], distribution={}),
    case("dqn", network={"body": "spherical"}, noisy=True),
    case("c_learning", critic_count=3),
    case("tqc", actions="mixed", critic_count=1),
    case("sac", actions="multi_discrete"),
    case("sac", actions="mixed", network={"recurrent": {"units": 8}}),
]


def read_by_acting(agent, window):
    state = tf.zeros([1, agent.acting_torso.state_size])
    policy_input = PolicyInput(window.frames(0, 1), tf.zeros(1), state)

    def policy():
        features, _ = agent.acting_torso.step(policy_input)
        act(agent, features, frames=policy_input.frames)

    read = {id(x) for x in tf.function(policy, autograph=False).get_concrete_function().variables}
    return [name for name, x in agent.variables().items() if id(x.value) in read]


@pytest.mark.parametrize(("document", "environment"), CASES)
def test_the_options_count_what_is_built(document, environment):
    spec, environment = ExperimentSpec.model_validate(document), EnvironmentSpec(**environment)
    spec = resolve_for_environment(spec, environment)
    described = network_sizes_of(spec, environment)

    builder = AgentBuilder(spec, environment)
    agent = builder.build()
    window = builder.window(tf.nest.map_structure(tf.constant, builder.blank_windows(1)))
    built = network_sizes.weights_of(agent, read_by_acting(agent, window))

    built = {name: x for name, x in built.items() if name not in STATISTICS}
    assert {name: Size(x.weights, x.trained, x.acting) for name, x in described.items()} == {
        name: Size(x.weights, x.trained, x.acting) for name, x in built.items() if x.weights
    }
    kept = network_sizes.activations_of(agent, builder).activations
    # The description adds up all objectives, which run one after another.
    most = 1.05 if len(agent.objectives) == 1 else 1.6
    assert 0.95 <= sum(described.values(), Size()).activations / kept <= most
