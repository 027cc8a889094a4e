"""IQL and TD3+BC, against the papers' formulas in NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from replayforge.workers.envs.spaces import describe_actions
from replayforge.workers.networks.running_size import RunningSize
from tests.support.agents import (
    CONTINUOUS,
    NO_XLA,
    act,
    loss_of,
    new_builder,
    trainer_and_batches,
)
from tests.support.parts import two_devices, values_of

ROWS = 32
MIXED = describe_actions(spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(-1, 1, (2,))]))
CHOICES = (slice(0, 2), slice(2, 5))  # of the mixed action's options
IQL = {"type": "iql", "gamma": 0.9, "reward_scale": 2, "expectile": 0.8}
TD3_BC = {"type": "td3_bc", "reward_scale": 2, "value_weight": 3, "cloning_updates": 0}


class Case:
    """An agent whose networks and targets all differ, and a batch of random steps."""

    def __init__(self, options, actions=CONTINUOUS):
        rng, is_mixed = np.random.default_rng(0), actions is MIXED
        builder = new_builder(options, actions, masked=is_mixed)
        self.agent = builder.build()
        for name, variable in self.agent.variables().items():
            if "_size" not in name:
                variable.assign(rng.normal(0, 0.4, variable.shape))
        rows = builder.blank_windows(ROWS)
        self.now, self.next = np.float32(rng.normal(size=(2, ROWS, 3)))
        self.reward, self.terminal = np.float32(rng.normal(size=ROWS)), rng.random(ROWS) < 0.3
        self.action = actions.sample(rng, ROWS, None)
        self.amounts, self.options = self.action[:, -2:], None
        if is_mixed:
            first, second = np.int32(self.action[:, :2].T)
            self.options = np.hstack([np.eye(2)[first], np.eye(3)[second]])
            self.mask = (rng.random((ROWS, 5)) < 0.5) | (self.options > 0)
            rows["action_mask"][:, 0], rows["action_mask"][:, 1] = self.mask, True
        rows["observation_0"][:, 0], rows["observation_0"][:, 1] = self.now, self.next
        rows["advances"][:, 0], rows["terminal"][:, 1] = True, self.terminal
        rows["action"][:, 1], rows["reward"][:, 1] = self.action, self.reward
        self.window = builder.window(tf.nest.map_structure(tf.constant, rows))
        if value := self.agent.networks.get("value"):  # so that half the advantages are positive
            value.weights[-1].assign_add([np.median(self.advantage())])

    def mlp(self, name, *inputs, index=0):
        weights = [x.numpy() for x in self.agent.networks[name].weights[4 * index :][:4]]
        return np.maximum(np.hstack(inputs) @ weights[0] + weights[1], 0) @ weights[2] + weights[3]

    def q(self, name):
        """`[2, N]`: both critics' values of the logged action."""
        outputs = np.array([self.mlp(name, self.now, self.amounts, index=i) for i in range(2)])
        if self.options is None:
            return outputs[..., 0]
        return outputs[..., 0] + (outputs[..., 1:] * self.options).sum(axis=-1) / 2

    def advantage(self):
        return self.q("target_critics").min(axis=0) - self.mlp("value", self.now)[:, 0]

    def cloning_loss(self):
        outputs = self.mlp("policy", self.now)
        loss = np.square(np.tanh(outputs[:, -2:]) - self.amounts).sum(axis=1) / (2 * 0.2**2)
        for choice in () if self.options is None else CHOICES:
            odds = np.exp(outputs[:, choice]) * self.mask[:, choice]
            loss -= np.log((odds * self.options[:, choice]).sum(axis=1) / odds.sum(axis=1))
        return loss

    def loss(self, name):
        return loss_of(self.agent, self.window, name)


def close(expected):
    return pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("actions", [CONTINUOUS, MIXED], ids=["continuous", "mixed"])
def test_iql_fits_q_to_the_next_v_and_v_to_an_expectile_of_the_target_q(actions):
    case = Case(IQL, actions)
    target = 2 * case.reward + 0.9 * ~case.terminal * case.mlp("value", case.next)[:, 0]
    errors, advantage = target - case.q("critics"), case.advantage()
    assert (advantage > 0).any() and (advantage < 0).any()
    asymmetry = np.abs(0.8 - (advantage < 0))
    biases = [case.agent.networks[name].weights[3].value for name in ("value", "critics")]
    with tf.GradientTape() as tape:
        loss = case.loss("loss")
    assert loss.steps.numpy() == close(np.square(errors).sum(axis=0) + asymmetry * advantage**2)
    assert loss.errors.numpy() == close(np.abs(errors).mean(axis=0))
    assert loss.metrics["advantage_size"].numpy() == close(np.abs(advantage))

    value_slope, critic_slope = tape.gradient(loss.steps, biases)  # no target has a gradient
    assert float(value_slope[0]) == close(-2 * (asymmetry * advantage).sum())
    assert float(critic_slope[0]) == close(-2 * errors[0].sum())


@pytest.mark.parametrize(("actions", "size"), [(CONTINUOUS, None), (MIXED, 0.25)])
def test_iql_clones_legal_actions_with_clipped_exponential_weights(actions, size):
    options = {"inverse_temperature": 1.5, "max_weight": 1.2, "normalize_advantages": bool(size)}
    case = Case(IQL | options, actions)
    if size:
        assert case.loss("policy_loss").steps.numpy() == close(case.cloning_loss())
        case.agent.algorithm.advantage_size.update(tf.constant(size))
    weights = np.exp(1.5 * case.advantage() / (size or 1))
    assert (weights > 1.2).any() and (weights < 1).any()
    expected = np.minimum(weights, 1.2) * case.cloning_loss()
    assert case.loss("policy_loss").steps.numpy() == close(expected)


def test_iql_takes_the_likeliest_legal_options_and_explores_only_when_asked():
    case = Case(IQL | {"epsilon": 0.5, "exploration_noise": 0.25}, MIXED)
    features, mask = tf.constant(case.now), tf.constant(case.mask)
    outputs = case.mlp("policy", case.now)

    def best(scores):
        return [np.where(case.mask, scores, -np.inf)[:, x].argmax(axis=1) for x in CHOICES]

    greedy = act(case.agent, features, mask=mask)
    means = np.tanh(outputs[:, 5:])
    assert greedy.action.numpy() == close(np.column_stack([*best(outputs[:, :5]), means]))
    assert greedy.state_value.numpy() == close(case.mlp("value", case.now)[:, 0])

    scores = np.random.default_rng(1).random((ROWS, 5))
    uniform = np.hstack([np.tile([0.4, 0.6], (ROWS, 1)), scores])  # only the first choice explores
    noise = {"uniform": tf.constant(uniform, tf.float32), "normal": tf.ones([ROWS, 2])}
    exploring = act(case.agent, features, True, mask, noise).action.numpy()
    expected = [best(scores)[0], best(outputs[:, :5])[1], np.minimum(means + 0.25, 1)]
    assert exploring == close(np.column_stack(expected))


@pytest.mark.parametrize(("cloning_updates", "weight"), [(0, 3), (1, 0)])
def test_td3_bc_weighs_q_by_its_mean_size_once_its_cloning_is_over(cloning_updates, weight):
    case = Case(TD3_BC | {"cloning_updates": cloning_updates})
    sizes = case.loss("loss").metrics["value_size"].numpy()
    assert sizes == close(np.abs(case.q("critics").min(axis=0)))
    case.agent.algorithm.value_size.update(tf.constant(sizes.mean()))
    action = np.tanh(case.mlp("policy", case.now))
    q = case.mlp("critics", case.now, action)[:, 0]
    expected = np.square(action - case.amounts).mean(axis=1) - weight * q / sizes.mean()
    assert case.loss("policy_loss").steps.numpy() == close(expected)


def test_iqls_weights_outlast_a_change_of_the_reward_unit():
    case = Case(IQL | {"reward_scale": "auto"})
    case.agent.set_reward_unit(1.0)
    case.agent.algorithm.advantage_size.update(tf.constant(2.0))
    before = case.loss("policy_loss").steps.numpy()
    case.agent.set_reward_unit(1000.0)
    assert case.loss("policy_loss").steps.numpy() == close(before)


def test_a_running_size_starts_at_its_first_batch_and_skips_one_that_is_not_finite():
    size = RunningSize(rate=0.25)
    for batch_mean, expected in [(4.0, 4), (8.0, 5), (np.nan, 5), (np.inf, 5), (1.0, 4)]:
        size.update(tf.constant(batch_mean))
        assert float(size.normalize(tf.constant(20.0))) == pytest.approx(20 / expected)


@pytest.mark.parametrize(("options", "size"), [(IQL, "advantage_size/0"), (TD3_BC, "value_size/0")])
def test_two_devices_measure_the_sizes_and_learn_as_one_does(options, size):
    builder = new_builder(options | {"batch_size": 8}, CONTINUOUS, learner=NO_XLA)
    results = []
    for strategy in (None, two_devices()):
        trainer, batches = trainer_and_batches(builder, strategy)
        trainer.train(batches, 0, 4)
        results.append(values_of(trainer))
    one, two = results
    assert one[size] > 0
    for name, value in one.items():
        np.testing.assert_allclose(two[name], value, atol=1e-4, err_msg=name)
