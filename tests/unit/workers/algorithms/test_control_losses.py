"""The continuous, offline and reward-free losses, against TF-Agents and worked numbers."""

import json
import math

import numpy as np
import pytest
import tensorflow as tf

from harness import CHECKOUT
from replayforge.api_schema.environment import (
    ObservationLeaf,
)
from replayforge.workers.algorithms.classifier import odds, recursive_loss
from replayforge.workers.ops.losses import aggregate
from replayforge.workers.ops.noise import FedNoise
from replayforge.workers.ops.window import StepCounts
from replayforge.workers.replay.goals import GoalKind
from tests.support.agents import CONTINUOUS, DISCRETE, VECTOR, loss_of, new_builder

GOLDEN = json.loads((CHECKOUT / "tests/golden/tf_agents_control.json").read_text())
BATCH = {name: np.float32(values) for name, values in GOLDEN["batch"].items()}
WEIGHTS = {name: list(map(np.float32, arrays)) for name, arrays in GOLDEN["weights"].items()}
NOW, NEXT, TERMINAL = BATCH["observation"], BATCH["next_observation"], BATCH["terminal"] > 0
ROWS = len(NOW)
SHARED = {"gamma": 0.9, "reward_scale": 2}
SOFT = SHARED | {"temperature": 0.3, "target_entropy": -1.5}


def agrees(name):
    return pytest.approx(GOLDEN["losses"][name], abs=2e-5)


class SameNoise:
    """Gives each request the draws that TF-Agents was given for one of that size."""

    def normal(self, size):
        return tf.constant((BATCH["draw"] if size == 2 else BATCH["draws"]).reshape(ROWS, -1))

    def uniform(self, size):
        return tf.constant(BATCH["uniform"].reshape(ROWS, -1)[:, :size])


class Case:
    """An agent with the golden weights, and the golden batch as its window."""

    def __init__(self, agent, policy="gaussian", discrete=False, leaves=(VECTOR,), **data):
        self.builder = new_builder(agent, DISCRETE if discrete else CONTINUOUS, leaves, data=data)
        self.agent = self.builder.build()
        weights = WEIGHTS | {
            "policy": WEIGHTS.get(policy),
            "target_policy": WEIGHTS["target_deterministic"],
        }
        for name, network in self.agent.networks.items() if policy else ():
            for variable, value in zip(
                network.weights, weights.get(name.replace("plain_", ""), []), strict=False
            ):
                variable.assign(value)
        rows = self.rows = self.builder.blank_windows(ROWS)
        rows["advances"][:, 0], rows["terminal"][:, 1:] = True, TERMINAL[:, None]
        rows["action"][:, 1] = BATCH["choice" if discrete else "action"]
        rows["reward"][:, 1] = BATCH["reward"]
        if leaves[0].shape == [3]:
            rows["observation_0"][:, 0], rows["observation_0"][:, 1:] = NOW, NEXT[:, None]

    def loss(self, name, updates=0, noise=None):
        counts = StepCounts(*tf.constant([updates, 0], tf.int64))
        window = self.builder.window(tf.nest.map_structure(tf.constant, self.rows), counts)
        return loss_of(self.agent, window, name, noise or SameNoise())

    def total(self, name, **options):
        return float(self._aggregate(name, **options))

    def _aggregate(self, name, weights=BATCH["weight"], **options):
        steps = self.loss(name, **options).steps[:, None]
        return aggregate(steps, tf.ones([ROWS, 1], tf.bool), tf.constant(weights), ROWS)

    def slopes(self, name, network, **options):
        variables = [variable.value for variable in self.agent.networks[network].weights]
        with tf.GradientTape() as tape:
            total = self._aggregate(name, **options)
        return tape.gradient(total, variables, unconnected_gradients="zero")


@pytest.mark.parametrize("form", ["log", "linear"])
def test_sac_agrees_with_tf_agents_in_both_forms_of_its_temperature_loss(form):
    sac = Case(SOFT | {"type": "sac", "temperature_loss": form, "entropy_free_critics": {}})
    assert sac.total("loss") == agrees("sac_critic")
    assert sac.total("policy_loss") == agrees("sac_policy")
    assert float(sac.slopes("policy_loss", "temperature")[0]) == agrees(f"sac_{form}_slope")


def test_entropy_free_critics_are_sac_at_temperature_zero_with_targets_of_their_own():
    sac = Case(SOFT | {"type": "sac", "entropy_free_critics": {}})
    for variable in sac.agent.networks["target_critics"].weights:
        variable.assign(100 + variable)
    assert sac.total("plain_loss") == agrees("sac_without_entropy")
    assert sac.loss("plain_loss").errors is None


def test_td3_agrees_with_tf_agents():
    td3 = Case(SHARED | {"type": "td3", "target_noise": 0}, "deterministic")
    assert td3.total("loss") == agrees("td3_critic")
    assert td3.total("policy_loss") == agrees("td3_policy")


def mlp(weights, *inputs):
    first, first_bias, second, second_bias = weights
    return np.maximum(np.hstack(inputs) @ first + first_bias, 0) @ second + second_bias


def twins(name, observation, action):
    return np.array([mlp(WEIGHTS[name][i : i + 4], observation, action)[:, 0] for i in (0, 4)])


def act(observation):
    mean, log_std = np.hsplit(mlp(WEIGHTS["gaussian"], observation), 2)
    return np.tanh(mean + np.exp(log_std) * BATCH["draw"])


def test_td3_clips_its_target_noise_and_then_the_action():
    td3 = Case(
        SHARED | {"type": "td3", "target_noise": 2, "target_noise_clip": 0.9}, "deterministic"
    )
    noisy = np.tanh(mlp(WEIGHTS["target_deterministic"], NEXT)) + (2 * BATCH["draw"]).clip(
        -0.9, 0.9
    )
    assert (np.abs(noisy) > 1).any()
    later = twins("target_critics", NEXT, noisy.clip(-1, 1)).min(axis=0)
    errors = 2 * BATCH["reward"] + 0.9 * ~TERMINAL * later - twins("critics", NOW, BATCH["action"])
    assert td3.loss("loss").errors.numpy() == pytest.approx(np.abs(errors).mean(axis=0), abs=1e-5)


CQL = SOFT | {"type": "cql", "action_samples": 3, "inverse_temperature": 3, "cloning_updates": 5}
UNWEIGHTED = {"weights": np.ones(ROWS, np.float32)}


def test_cql_agrees_with_tf_agents_before_and_after_its_cloning():
    cql, losses = Case(CQL), GOLDEN["losses"]
    assert np.mean(cql.loss("loss").metrics["gap"]) == agrees("cql_gap")
    assert cql.total("loss", **UNWEIGHTED) - 5 * losses["cql_gap"] == agrees("cql_td")
    assert cql.total("policy_loss", updates=4, **UNWEIGHTED) == agrees("cql_cloning")
    assert cql.total("policy_loss", updates=5, **UNWEIGHTED) == agrees("cql_policy")
    assert not any(np.any(slope) for slope in cql.slopes("loss", "policy"))


@pytest.mark.parametrize("budget", [0.5, 2])
def test_cqls_weight_is_pushed_up_exactly_while_the_gap_exceeds_its_budget(budget):
    (slope,) = Case(CQL | {"gap_budget": budget}).slopes("loss", "conservatism", **UNWEIGHTED)
    assert float(slope) == pytest.approx(-5 * (GOLDEN["losses"]["cql_gap"] - budget), abs=1e-4)


def test_cloning_agrees_with_tf_agents():
    bc = {"type": "bc"}
    assert Case(bc, "logits", discrete=True, offline="a").total("loss") == agrees("bc_discrete")
    assert Case(bc, "deterministic", offline="a").total("loss") == agrees("bc_continuous")


@pytest.mark.parametrize(
    ("agent", "name"), [({"type": "bc", "loss": "likelihood"}, "loss"), (CQL, "policy_loss")]
)
def test_actions_on_a_bound_have_a_finite_likelihood(agent, name):
    case = Case(agent, offline="a")
    case.rows["action"][:, 1] = [-1, 1]
    assert np.isfinite(case.total(name))
    assert all(np.isfinite(slope).all() and np.any(slope) for slope in case.slopes(name, "policy"))
    at_bounds = case.total(name)
    case.rows["action"] *= 0.995
    assert case.total(name) == at_bounds


def test_drq_with_no_shift_and_one_copy_is_sac_with_twice_the_critic_loss():
    leaves = [ObservationLeaf(path=[], kind="image", shape=[16, 16, 1], dtype="uint8", scale=0.01)]
    agent = SOFT | {"network": {"hidden": [16], "image_encoder": "drq"}}
    images = np.random.default_rng(0).integers(256, size=(ROWS, 2, 16, 16, 1))

    def critic_loss(**options):
        case = Case(agent | options, policy=None, leaves=leaves)
        case.rows["observation_0"][:] = images
        return case.loss("loss").steps.numpy()

    sac, one = critic_loss(type="sac"), {"pixels": 0, "target_copies": 1, "critic_copies": 1}
    assert critic_loss(type="drq", shift=one) == pytest.approx(2 * sac, rel=1e-5)
    assert critic_loss(type="drq", shift={"pixels": 0}) == pytest.approx(4 * sac, rel=1e-5)
    assert critic_loss(type="drq", shift=one | {"pixels": 2}) != pytest.approx(2 * sac, rel=1e-3)


def reference_search(value_of, draws, elites):
    mean, deviation = 0, 0.6
    for round_draws in draws:
        actions = np.clip(mean + deviation * round_draws, -1, 1)
        best = actions[np.argsort(-value_of(actions), kind="stable")[:elites]]
        mean, deviation = best.mean(axis=0), np.sqrt(np.maximum(best.var(axis=0), 1e-4))
    return best[0]


def test_qt_opt_searches_its_target_and_values_by_the_lesser_of_two_older_copies():
    case = Case(SHARED | {"type": "qt_opt"}, policy=None)
    given = WEIGHTS["critics"] + WEIGHTS["target_critics"]
    q, target, *lagged = (given[i : i + 4] for i in range(0, 16, 4))
    names = ("q", "target_q", "lagged_q", "twice_lagged_q")
    for name, values in zip(names, (q, target, *lagged), strict=True):
        for variable, value in zip(case.agent.networks[name].weights, values, strict=True):
            variable.assign(value)
    draws = np.float32(np.random.default_rng(0).normal(size=(ROWS, 3, 32, 2)))
    best = [
        reference_search(
            lambda a, seen=seen: mlp(target, np.tile(seen, (32, 1)), a)[:, 0], row_draws, 4
        )
        for seen, row_draws in zip(NEXT, draws, strict=True)
    ]
    later = np.min([mlp(copy, NEXT, best)[:, 0] for copy in lagged], axis=0)
    error = 2 * BATCH["reward"] + 0.9 * ~TERMINAL * later - mlp(q, NOW, BATCH["action"])[:, 0]
    loss = case.loss("loss", noise=FedNoise(ROWS, {"normal": draws.reshape(ROWS, -1)}))
    assert loss.errors.numpy() == pytest.approx(error, abs=1e-4)
    huber = np.where(np.abs(error) < 1, error**2 / 2, np.abs(error) - 0.5)
    assert loss.steps.numpy() == pytest.approx(huber, abs=1e-4)


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.float64(logits)))


def bce(logits, label):
    return -(label * np.log(sigmoid(logits)) + (1 - label) * np.log(1 - sigmoid(logits))).sum(
        axis=0
    )


def test_the_recursive_loss_has_its_worked_value_and_stays_finite_at_certainty():
    logit = tf.constant([math.log(0.6 / 0.4)])
    assert recursive_loss([logit], 0.9 * odds(tf.constant([0.5]))).numpy() == pytest.approx(
        1.376034
    )
    assert np.isfinite(recursive_loss([logit], odds(tf.ones(1))))


EXAMPLES = NOW[::-1] + 1


def example_loss():
    return bce(twins("critics", EXAMPLES, act(EXAMPLES)), 1)


@pytest.mark.parametrize(
    "options",
    [{"n_step": 1}, {"n_step": 3}, {"n_step": 3, "twins": "max", "ignore_termination": False}],
)
def test_rce_follows_its_formula_and_reads_no_reward(options):
    rce = Case({"type": "rce", "gamma": 0.9} | options, examples="a")
    rce.rows["example_0"][:], rce.rows["reward"][:] = EXAMPLES, np.nan
    p_t = sigmoid(twins("target_critics", NEXT, act(NEXT)))
    if options["n_step"] == 3:  # a third of the windows end after one step, and the rest after two
        rce.rows["advances"][:, 1], far = ~TERMINAL, np.where(TERMINAL[:, None], NEXT, -NOW)
        rce.rows["observation_0"][:, 2:] = far[:, None]
        decay = np.where(TERMINAL, 0.9, 0.81)
        p_t = (p_t + decay * sigmoid(twins("target_critics", far, act(far)))) / 2
    sure = p_t.max(axis=0) * ~TERMINAL if "twins" in options else p_t.min(axis=0)
    ratio = 0.9 * sure / (1 - sure)
    replay_loss = (1 + ratio) * bce(twins("critics", NOW, BATCH["action"]), ratio / (1 + ratio))
    assert rce.loss("loss").steps.numpy() == pytest.approx(
        (replay_loss + 0.1 * example_loss()) / 2, rel=1e-4
    )
    assert not any(np.any(slope) for slope in rce.slopes("loss", "target_critics"))

    loss, values = rce.loss("policy_loss"), sigmoid(twins("critics", NOW, act(NOW)))
    objective = values.max(axis=0) if "twins" in options else values.min(axis=0)
    bonus = rce.agent.options.entropy_weight * loss.metrics["entropy"].numpy()
    assert loss.steps.numpy() == pytest.approx(-bonus - objective, abs=1e-6)


def test_sqil_from_examples_follows_its_formula():
    sqil = Case({"type": "sqil", "gamma": 0.9}, examples="a")
    sqil.rows["example_0"][:], sqil.rows["reward"][:] = EXAMPLES, np.nan
    label = 0.9 * sigmoid(twins("target_critics", NEXT, act(NEXT))).min(axis=0)
    expected = (bce(twins("critics", NOW, BATCH["action"]), label) + example_loss()) / 2
    assert sqil.loss("loss").steps.numpy() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("discrete", "plain"),
    [
        (False, {"type": "sac", "learn_temperature": False}),
        (True, {"type": "munchausen_dqn", "alpha": 0}),
    ],
)
def test_sqil_from_demonstrations_is_a_soft_learner_on_rewards_of_one_and_zero(discrete, plain):
    agent, shown = {"gamma": 0.9, "temperature": 0.3}, np.arange(ROWS) < 4
    sqil = Case(agent | {"type": "sqil"}, None, discrete, demonstrations="a")
    sqil.rows["demonstration"][:] = shown
    other = Case(agent | plain, None, discrete)
    other.rows["reward"][:, 1] = shown * np.where(TERMINAL, 10, 1)  # as if it stayed for ever
    assert sqil.loss("loss").steps.numpy() == pytest.approx(
        other.loss("loss").steps.numpy(), rel=1e-5
    )


def test_c_learning_labels_each_step_by_its_kind_and_never_sees_the_collected_goal():
    keys = ("observation", "achieved_goal", "desired_goal")
    leaves = [
        ObservationLeaf(path=[key], kind="vector", shape=[1], dtype="float32") for key in keys
    ]
    case = Case(
        {"type": "c_learning", "gamma": 0.9, "future_share": 0.2, "max_odds": 1.3}, leaves=leaves
    )
    kinds, goals = np.arange(ROWS) % 3, NEXT[:, 1:2]  # equal to the next state, whatever the kind
    for index in range(2):
        case.rows[f"observation_{index}"][..., 0] = np.c_[NOW[:, index], NEXT[:, index]]
    case.rows["observation_2"][:] = case.rows["reward"][:] = np.nan
    case.rows["goal_1"][:, 0], case.rows["goal_kind"][:, 0] = goals, kinds
    now, later = np.c_[NOW[:, :2], goals], np.c_[NEXT[:, :2], goals]
    later_odds = np.exp(twins("target_critics", later, act(later)).min(axis=0))
    is_random = kinds == GoalKind.RANDOM
    assert len(set(later_odds[is_random] > 1.3)) == 2
    ratio, logits = 0.6 * 0.9 * np.minimum(later_odds, 1.3), twins("critics", now, BATCH["action"])
    positive = np.where(kinds == GoalKind.NEXT, 0.1, 1) * bce(logits, 1)
    expected = np.where(is_random, (1 + ratio) * bce(logits, ratio / (1 + ratio)), positive)
    assert case.loss("loss").steps.numpy() == pytest.approx(expected, rel=1e-4)
    objective = np.log(sigmoid(twins("critics", now, act(now)).min(axis=0)))
    loss = case.loss("policy_loss")
    bonus = case.agent.options.entropy_weight * loss.metrics["entropy"].numpy()
    assert loss.steps.numpy() == pytest.approx(-bonus - objective, abs=1e-5)
