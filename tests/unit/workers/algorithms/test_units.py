"""The units of observations and rewards change no agent's update."""

import numpy as np
import pytest
import tensorflow as tf

from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.environment import ObservationLeaf
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.noise import SeededNoise
from replayforge.workers.replay.reward_unit import reward_unit
from tests.support.agents import CONTINUOUS, DISCRETE, VECTOR, act, install_plugins, new_builder
from tests.support.parts import assign, values_of, window_from

ROWS = 16
IMAGE = ObservationLeaf(path=["image"], kind="image", shape=[7, 7, 1], dtype="uint8", scale=1 / 255)
GOALS = [VECTOR.model_copy(update={"path": [key]}) for key in ("achieved_goal", "desired_goal")]
NETWORK = {"hidden": [8], "normalize_observations": True}
SEES_REWARD = {"network": NETWORK | {"recurrent": {"units": 4, "sees_reward": True}}}
AUXILIARY = {"auxiliary": [{"type": "reward"}, {"type": "observation_change"}], "loss": "huber"}


def builder_of(agent_type, options):
    kind = AGENT_TYPES.get(agent_type, AGENT_TYPES["td3"])
    actions = DISCRETE if kind.action_kinds[0] == "discrete" else CONTINUOUS
    leaves = {"drq": [VECTOR, IMAGE], "c_learning": GOALS}.get(agent_type, [VECTOR])
    sections = {"data": dict.fromkeys(kind.needs_data[:1], "0" * 12), "stop": {"updates": 99}}
    agent = {"type": agent_type, "reward_scale": "auto", "network": NETWORK} | options
    if agent_type == "r2d2" or "recurrent" in agent["network"]:
        sections["replay"] = {"sequence_length": 2, "burn_in": 1}
    return new_builder(agent, actions, leaves, **sections)


def rows_in(builder, reward_factor=1.0, factors=1.0, shifts=0.0):
    """The same random windows each time, in other units. The last feature is constant."""
    rng, rows = np.random.default_rng(0), builder.blank_windows(ROWS)
    for name, column in sorted(rows.items()):
        if column.dtype == np.uint8 or name == "action":
            column[:] = rng.uniform(0, 1 if column.dtype == np.float32 else 3, column.shape)
        elif name == "reward":
            column[:] = reward_factor * rng.normal(size=column.shape)
        elif name.startswith(("observation", "example", "goal")) and name != "goal_kind":
            column[:] = (rng.normal(size=column.shape) * [1, 1, 0] + shifts) * factors
    rows["advances"][:] = True
    rows["id"] += np.arange(ROWS)[:, None]
    return rows


def measure(agent, window):
    """What the learner does before a loss."""
    if agent.options.measures_rewards:
        rewards, terminal = (window.rows[x].numpy().ravel() for x in ("reward", "terminal"))
        agent.set_reward_unit(reward_unit(rewards, terminal, agent.options.gamma, False))
    for update in agent.statistic_updates:
        scaled = window.with_reward_scale(agent.reward_scale.scaled)
        update.statistic.update(update.statistic.batch_sums(scaled))


def update_of(agent, window):
    """Every gradient and priority, as flat arrays."""
    measure(agent, window)
    parts = []
    for objective in agent.objectives:
        noise = SeededNoise(tf.zeros(2, tf.int64), window.size, tf.constant(0), 1)
        networks = [agent.networks[name] for name in objective.trains]
        weights = [w.value for network in networks for w in network.weights if w.trainable]
        with tf.GradientTape() as tape:
            loss = agent.loss(objective, window, noise)
        gradients = tape.gradient(loss.steps, weights, unconnected_gradients="zero")
        parts.append(np.concatenate([np.ravel(x) for x in gradients]))
        parts += [] if loss.errors is None else [loss.errors.numpy()]
    return parts


def state_values(agent, window):
    frames, torso = window.frames(0, 1), agent.acting_torso
    state = tf.zeros([ROWS, torso.state_size])
    features, _ = torso.step(PolicyInput(frames, window.rows["reward"][:, 0], state))
    value = act(agent, features, frames=frames).state_value
    return np.zeros(1) if value is None else agent.reward_scale.unscaled(value).numpy()


@pytest.mark.parametrize(
    ("agent_type", "options"),
    [*((x, {}) for x in [*AGENT_TYPES, "lab.ddpg"]), ("dqn", SEES_REWARD), ("dqn", AUXILIARY)],
)
def test_a_change_of_units_leaves_the_update_the_same(agent_type, options, tmp_path, monkeypatch):
    install_plugins(tmp_path, monkeypatch, ddpg="tests.support.user_parts:Ddpg")
    builder = builder_of(agent_type, options)
    agent = builder.build()
    initial, window = values_of(agent), window_from(builder, rows_in(builder))
    expected, values = update_of(agent, window), state_values(agent, window)
    assert all(np.abs(part).max() > 0 for part in expected)
    for factor, factors in [(1e-6, [1e6, 1e-6, 3]), (1e6, [1e-9, 50, 1e-6])]:
        assign(agent, initial)
        window = window_from(builder, rows_in(builder, factor, factors, [-30, 5, 1000]))
        for part, same in zip(update_of(agent, window), expected, strict=True):
            np.testing.assert_allclose(part, same, atol=1e-3 * np.abs(same).max())
        assert state_values(agent, window) / factor == pytest.approx(values, abs=1e-3)


@pytest.mark.parametrize(
    ("agent_type", "options"),
    [
        ("dqn", {"noisy": True, "dueling": True}),
        ("c51", {}),
        ("c51", {"distribution": {"v_min": -2, "v_max": 9}}),
        ("c51", {"distribution": {"v_min": 1}}),
        ("momentum_dqn", {}),
        ("coupled_dqn", {}),
        ("neural_linucb", {}),
        ("sac", {}),
        ("xqc", {}),
        ("tqc", {}),
        ("td3", {"distribution": {}}),
        ("qt_opt", {}),
        ("iql", {}),
    ],
)
def test_values_keep_their_meaning_when_a_large_prize_changes_the_scale(agent_type, options):
    builder = builder_of(agent_type, options)
    agent, window = builder.build(), window_from(builder, rows_in(builder))
    measure(agent, window)
    before = state_values(agent, window)
    agent.set_reward_unit(1000 * agent.reward_unit)
    assert np.abs(before).max() > 0.01
    assert state_values(agent, window) == pytest.approx(before, rel=1e-3, abs=1e-5)


def test_squashed_values_roughly_keep_their_meaning():
    builder = builder_of("dqn", {"value_rescaling": True})
    agent, window = builder.build(), window_from(builder, rows_in(builder))
    measure(agent, window)
    agent.algorithm.head.layers()[-1].bias.assign([9.0] * 3)
    before = state_values(agent, window)
    agent.set_reward_unit(5 * agent.reward_unit)
    assert state_values(agent, window) == pytest.approx(before, rel=0.3)


def test_a_learned_temperature_shrinks_with_the_values():
    agent = builder_of("sac", {"temperature": 0.5}).build()
    agent.set_reward_unit(2)
    agent.set_reward_unit(20)
    assert np.exp(agent.algorithm.log_temperature.numpy()) == pytest.approx(0.05)
