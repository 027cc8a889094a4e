"""The algorithms' own losses, against RLax, worked numbers and a NumPy reference."""

import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness import CHECKOUT
from replayforge.api_schema.agents.distributions import CategoricalSpec, QuantileSpec
from replayforge.workers.algorithms.agent import Exploration
from replayforge.workers.algorithms.ids import information_ratios
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.networks.heads import ActionValueHead
from replayforge.workers.networks.layers import NoisyDense
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.actions import SquashedGaussian
from replayforge.workers.ops.losses import aggregate, window_priorities
from replayforge.workers.ops.noise import FedNoise, SeededNoise
from replayforge.workers.ops.values import Categorical, Quantiles
from tests.support.parts import chunk_of, follow, new_table, warm_up, window_from

GOLDEN = json.loads((CHECKOUT / "tests/golden/rlax.json").read_text())
SEVEN_QUANTILES = {"type": "quantile", "quantiles": 7}
SEVEN_HEADS = {"heads": 7, "prior_scale": 0, "bootstrap_probability": 1}
SEVEN_ATOMS = {"atoms": 7, "v_min": -3, "v_max": 3}


class TableHead:
    """Stands in for a head. An observation's first number is its row in the table."""

    def __init__(self, *tables):
        rows = [row for table in tables for row in table]
        self._outputs = tf.reshape(tf.constant(np.float32(rows)), [len(rows), len(rows[0]), -1])

    def embed(self, features, noise):
        return features

    def read(self, features, noise):
        return tf.gather(self._outputs, tf.cast(features[:, 0], tf.int32))

    __call__ = read


def on_tables(new_run, tables, mask=None, step=GOLDEN["step"], **options):
    """The real algorithm and a real window, but its heads look their outputs up in `tables`."""
    run = new_run(
        "Shapes", {"masked": mask is not None}, agent={"gamma": 0.9, "n_step": 1, **options}
    ).probe()
    builder, size = AgentBuilder(run.spec, run.environment), len(step["action"])
    algorithm, rows = builder.build(), builder.blank_windows(size)
    rows["observation_0"][..., 0] = np.arange(2 * size).reshape(2, size).T  # now, then later
    rows["action"][:, 1], rows["reward"][:, 1] = step["action"], step["reward"]
    rows["terminal"][:, 1], rows["advances"][:] = np.equal(step["discount"], 0), True
    if mask is not None:
        rows["action_mask"][:, 1] = mask
        rows["action_mask"][:, 0] = mask if "now_target" in tables else True
    algorithm.head = TableHead(tables["now"], tables["later_online"])
    algorithm.target_head = TableHead(
        tables.get("now_target", tables["now"]), tables["later_target"]
    )
    return algorithm, window_from(builder, rows, env_steps=250)


def q_learning_on_tables(*arguments, **options):
    algorithm, window = on_tables(*arguments, **options)
    algorithm.average = algorithm.z = algorithm.head  # for the agents that have these too
    algorithm.target_average = algorithm.target_z = algorithm.target_head
    return algorithm.loss(window, None)


@pytest.mark.parametrize(
    ("section", "options", "output", "expected"),
    [
        ("scalar", {}, "errors", "error"),
        ("scalar", {"double": True}, "errors", "double_error"),
        ("scalar", {"loss": "huber"}, "steps", "huber"),
        ("scalar", {"loss": "squared"}, "steps", "squared"),
        ("categorical", {"distribution": SEVEN_ATOMS}, "steps", "loss"),
        ("categorical", {"distribution": SEVEN_ATOMS, "double": True}, "steps", "double_loss"),
        ("quantile", {"distribution": SEVEN_QUANTILES}, "steps", "loss"),
        ("quantile", {"distribution": SEVEN_QUANTILES, "double": True}, "errors", "double_loss"),
        (
            "quantile",
            {"distribution": SEVEN_QUANTILES | {"huber_threshold": 0}},
            "steps",
            "exact_loss",
        ),
        (
            "quantile",
            {"distribution": SEVEN_QUANTILES | {"huber_threshold": 2}},
            "steps",
            "wide_loss",
        ),
    ],
)
def test_q_learning_agrees_with_rlax(new_run, section, options, output, expected):
    loss = q_learning_on_tables(new_run, GOLDEN[section], **options)
    assert getattr(loss, output).numpy() == pytest.approx(GOLDEN[section][expected], abs=1e-4)


def test_the_quantile_loss_matches_a_worked_example():
    values = Quantiles(QuantileSpec(quantiles=2))
    fit = values.fit(tf.constant([[0.0, 1]]), tf.zeros(1), tf.ones(1), tf.constant([[0.5, 3]]))
    assert float(fit.loss[0]) == 0.90625


def test_rescaled_n_step_learning_agrees_with_rlax(new_run):
    golden = GOLDEN["sequence"]
    options = {"type": "r2d2", "gamma": 0.9, "n_step": 3, "network": {"recurrent": None}}
    run = new_run("Shapes", agent=options, replay={"sequence_length": 9}).probe()
    builder = AgentBuilder(run.spec, run.environment)
    rows = [{"position": index, "observation_0": index} for index in range(10)]
    for row, action, reward in zip(rows[1:], golden["actions"], golden["rewards"], strict=True):
        row |= {"action": action, "reward": reward}
    rows[-1] |= {"last": True, "terminal": True}
    table = new_table(100, builder.shape, schema=builder.schema)
    table.insert(0, chunk_of(rows, builder.schema))
    algorithm = builder.build()
    algorithm.head, algorithm.target_head = TableHead(golden["online"]), TableHead(golden["target"])
    window = window_from(builder, table.store.windows(np.array([0]), builder.shape))
    loss = algorithm.loss(window, None)
    assert loss.errors.numpy() == pytest.approx(golden["errors"], abs=1e-4)
    assert loss.steps.numpy() == pytest.approx(np.square(golden["errors"]) / 2, rel=1e-4)


@pytest.mark.parametrize("agent", ["bootstrapped_dqn", "dqn_ids"])
def test_each_head_of_an_ensemble_agrees_with_rlax(new_run, agent):
    errors = np.array(GOLDEN["quantile"]["head_errors"])
    options = SEVEN_HEADS | {"type": agent, "loss": "squared", "bootstrap_probability": 0.5}
    algorithm, window = on_tables(new_run, GOLDEN["quantile"], **options)
    loss, learns = algorithm.loss(window, None), window.coin_flips(7, 0.5).numpy()
    assert 0 < learns.mean() < 1
    assert loss.errors.numpy() == pytest.approx(np.abs(errors).mean(axis=1), abs=1e-4)
    assert loss.steps.numpy() == pytest.approx((learns * errors**2 / 2).sum(axis=1), abs=1e-3)


@pytest.mark.parametrize(
    ("agent", "section", "distribution"),
    [("c51_ids", "categorical", SEVEN_ATOMS), ("qr_dqn_ids", "quantile", SEVEN_QUANTILES)],
)
def test_the_noise_head_of_ids_agrees_with_rlax(new_run, agent, section, distribution):
    options = SEVEN_HEADS | {"type": agent, "distribution": distribution}
    algorithm, window = on_tables(new_run, GOLDEN["quantile"], **options)
    algorithm.z = TableHead(GOLDEN[section]["now"], GOLDEN[section]["later_online"])
    algorithm.target_z = TableHead(GOLDEN[section]["now"], GOLDEN[section]["later_target"])
    loss = algorithm.loss(window, None)
    assert loss.metrics["distribution_loss"].numpy() == pytest.approx(
        GOLDEN[section]["loss"], abs=1e-4
    )
    ensemble_errors = np.abs(GOLDEN["quantile"]["head_errors"]).mean(axis=1)
    assert loss.errors.numpy() == pytest.approx(ensemble_errors, abs=1e-4)


@pytest.mark.parametrize(
    ("variances", "ratios"), [(None, [16.064, 4.312]), ([1, 19, 1e6], [4.078, 7.915])]
)
def test_information_ratios_match_a_worked_example_whatever_an_illegal_action_holds(
    variances, ratios
):
    heads = tf.constant([[[0.9, 1.1], [0.5, 1.3], [100, 200]]])
    variances = variances and tf.constant([variances], tf.float32)
    found = information_ratios(heads, variances, tf.constant([[True, True, False]]), optimism=1)
    assert found.numpy()[0, :2] == pytest.approx(ratios, abs=1e-3)
    assert np.isfinite(information_ratios(tf.ones([1, 3, 2]), tf.zeros([1, 3]), None, 1)).all()


@pytest.mark.parametrize(
    ("now_target", "discount", "target"),
    [([1, 0.5, 50], 0.99, 0.560586), ([1, 0.5, 50], 0, -0.45), ([1, -5, 50], 0, -0.9)],
)
def test_the_munchausen_target_matches_worked_examples(new_run, now_target, discount, target):
    tables = {"now": [[0, 0, 0]], "later_online": [[0, 0, 0]], "later_target": [[1, 1, 50]]}
    step = {"action": [1], "reward": [0], "discount": [discount]}
    options = {"type": "munchausen_dqn", "gamma": 0.99}
    loss = q_learning_on_tables(
        new_run, tables | {"now_target": [now_target]}, [1, 1, 0], step, **options
    )
    assert float(loss.errors[0]) == pytest.approx(target, abs=1e-5)


@pytest.mark.parametrize(("options", "beta"), [({"beta": 0}, 0), ({"stage_env_steps": 100}, 2 / 3)])
def test_momentum_averages_the_whole_target_that_rlax_gives(new_run, options, beta):
    golden, taken = GOLDEN["scalar"], (np.arange(8), np.int32(GOLDEN["step"]["action"]))
    average, old_average = np.random.default_rng(0).normal(size=(2, 8, 3))
    tables = golden | {"later_online": np.zeros((8, 3))}  # Q chooses nothing: the target H does
    algorithm, window = on_tables(new_run, tables, type="momentum_dqn", loss="squared", **options)
    algorithm.average = TableHead(average)
    algorithm.target_average = TableHead(old_average, golden["later_online"])
    loss = algorithm.loss(window, None)
    q_target = golden["double_error"] + np.array(golden["now"])[taken]
    h_error = beta * old_average[taken] + (1 - beta) * q_target - average[taken]
    assert loss.errors.numpy() == pytest.approx(golden["double_error"], abs=1e-4)
    expected = (np.square(golden["double_error"]) + h_error**2) / 2
    assert loss.steps.numpy() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("section", "options"),
    [
        ("scalar", {}),
        ("scalar", {"double": True}),
        ("scalar", {"type": "munchausen_dqn"}),
        ("categorical", {"distribution": SEVEN_ATOMS}),
        ("categorical", {"distribution": SEVEN_ATOMS, "double": True}),
        ("quantile", {"distribution": SEVEN_QUANTILES}),
        ("scalar", {"type": "momentum_dqn"}),
        ("quantile", {"type": "qr_dqn_ids", "distribution": SEVEN_QUANTILES} | SEVEN_HEADS),
    ],
)
def test_an_illegal_action_is_never_bootstrapped_from(new_run, section, options):
    mask = np.outer(np.not_equal(GOLDEN["step"]["discount"], 0), [1, 0, 1])  # none at the end
    tempting = {name: np.array(table) for name, table in GOLDEN[section].items()}
    for name in ("later_online", "later_target"):
        tempting[name].reshape(8, 3, -1)[:, 1, -1] = 1e6
    plain = q_learning_on_tables(new_run, GOLDEN[section], mask, **options).steps.numpy()
    assert np.isfinite(plain).all()
    assert q_learning_on_tables(new_run, tempting, mask, **options).steps.numpy() == pytest.approx(
        plain
    )
    assert q_learning_on_tables(new_run, tempting, **options).steps.numpy() != pytest.approx(plain)


@pytest.mark.parametrize("agent", ["dqn", "rainbow", "c51_ids", "neural_linucb"])
def test_exploration_picks_every_legal_action_and_no_other(new_run, agent):
    run = new_run("Shapes", {"masked": True}, agent={"type": agent, "epsilon": 1}).probe()
    algorithm = AgentBuilder(run.spec, run.environment).build()
    rng, ones = np.random.default_rng(0), tf.ones(2000)
    noise = FedNoise(2000, {"uniform": tf.constant(rng.random((2000, 4), np.float32))})
    policy_input = PolicyInput(
        [tf.zeros([2000, 1, 3])], tf.constant([[True, False, True]] * 2000), None, None
    )
    choice = algorithm.choose(tf.zeros([2000, 3]), policy_input, Exploration(*[ones] * 4), noise)
    assert np.bincount(choice.action) == pytest.approx([1000, 0, 1000], rel=0.1)


def test_the_projection_matches_a_worked_example():
    values = Categorical(CategoricalSpec(atoms=3, v_min=-1, v_max=1), reward_scale=1)
    projected, _ = values.project(tf.constant([[0, 0.5, 1]]), tf.constant([[0.2, 0.5, 0.3]]))
    assert projected.numpy()[0] == pytest.approx([0, 0.45, 0.55])


@pytest.mark.parametrize(("reward", "atom", "clipped"), [(0, 5, 0), (5, 10, 0), (100, 10, 1)])
def test_a_return_on_an_atom_or_past_the_end_keeps_its_mass(reward, atom, clipped):
    values = Categorical(CategoricalSpec(atoms=11, v_min=-5, v_max=5), reward_scale=1)
    projected, metrics = values.project(tf.fill([1, 11], float(reward)), tf.fill([1, 11], 1 / 11))
    assert projected.numpy()[0] == pytest.approx(np.eye(11)[atom])
    assert float(metrics["clipped_target_share"][0]) == pytest.approx(clipped)
    assert float(metrics["clipped_target_distance"][0]) == pytest.approx(9.5 * clipped)


@pytest.mark.parametrize(("rare_reward", "warnings"), [(1.06, 0), (10, 1)])
def test_a_rare_reward_far_past_the_support_is_worth_a_warning(rare_reward, warnings):
    values = Categorical(CategoricalSpec(v_min=-0.05, v_max=1.05), reward_scale=1)
    _, metrics = values.project(tf.constant([[0.0]] * 29 + [[rare_reward]]), tf.ones([30, 1]))
    assert len(list(values.warnings({k: np.mean(v) for k, v in metrics.items()}))) == warnings


@given(st.floats(-8, 8), st.floats(0, 1), st.integers(2, 51))
def test_the_projection_keeps_the_mass_and_the_clipped_mean(reward, discount, atoms):
    values = Categorical(CategoricalSpec(atoms=atoms, v_min=-5, v_max=5), reward_scale=1)
    support = np.linspace(-5, 5, atoms)
    mass = np.random.default_rng(atoms).dirichlet(np.ones(atoms))
    returns = reward + discount * support
    projected = values.project(*tf.constant(np.float32([[returns], [mass]])))[0].numpy()[0]
    assert projected.sum() == pytest.approx(1, abs=1e-5)
    assert projected @ support == pytest.approx(mass @ returns.clip(-5, 5), abs=1e-4)


def test_steps_are_summed_windows_averaged_and_nan_is_masked():
    losses = tf.constant([[1, 2, np.nan], [4, 5, 6], [np.nan, 0, 0]])
    valid = tf.constant([[True, True, False], [True] * 3, [True] * 3])
    assert aggregate(losses, valid, tf.constant([1, 0.5, 0]), global_batch_size=6) == 1.75
    assert window_priorities(-losses[:2], valid[:2]).numpy() == pytest.approx([1.95, 5.9])
    with pytest.raises(ValueError, match="incompatible"):
        aggregate(losses, valid, tf.ones([3, 1]), 3)


def test_dueling_advantages_are_centred_for_each_atom():
    head = ActionValueHead([], actions=3, width=5, dueling=True, noisy_sigma=None)
    features = tf.constant([[1.0, -2.0]])
    outputs = head(features, None).numpy()[0]
    streams = (features @ head.weights[0].value).numpy().reshape(4, 5)
    assert outputs == pytest.approx(streams[0] + streams[1:] - streams[1:].mean(axis=0), abs=1e-6)


def test_a_noisy_layer_follows_its_formula_with_shared_noise_and_with_noise_per_row():
    rng, layer = np.random.default_rng(0), NoisyDense(3, sigma=0.5)
    inputs, normal = rng.normal(size=(2, 4)).astype("f"), rng.normal(size=7).astype("f")
    shared, per_row = layer(inputs, normal), layer(inputs, np.tile(normal, (2, 1)))
    kernel, bias, kernel_sigma, _ = layer.get_weights()
    factors = np.sign(normal) * np.sqrt(np.abs(normal))
    expected = inputs @ (kernel + 0.25 * np.outer(factors[:4], factors[4:])) + bias
    assert (kernel_sigma == 0.25).all()
    assert shared.numpy() == pytest.approx(expected + 0.25 * factors[4:], abs=1e-6)
    assert per_row.numpy() == pytest.approx(shared.numpy(), abs=1e-6)


def test_training_noise_is_fresh_for_each_pass_and_each_update():
    def passes(update):
        noise = SeededNoise(tf.constant([7, update], tf.int64), 1, tf.constant(0), 1)
        return [float(noise.for_weights(1)[0]) for _ in range(3)]

    assert len({*passes(0), *passes(1), *passes(2)}) == 9
    assert passes(1) == passes(1)


def reference_sample(outputs, draws):
    mean, log_std = np.split(np.float64(outputs), 2, axis=-1)
    unsquashed = mean + np.exp(log_std) * draws
    log_density = stats.norm.logpdf(unsquashed, mean, np.exp(log_std))
    return np.tanh(unsquashed), (log_density + 2 * np.log(np.cosh(unsquashed))).sum(axis=-1)


def test_the_squashed_density_is_right_even_where_tanh_saturates():
    outputs, draws = np.float32([[0.3, -1], [30, 0]]), np.float32([[0.5], [1]])
    action, log_density = SquashedGaussian(tf.constant(outputs)).at(tf.constant(draws))
    expected_action, expected_density = reference_sample(outputs, draws)
    assert action.numpy() == pytest.approx(expected_action)
    assert log_density.numpy() == pytest.approx(expected_density, rel=1e-5)


@pytest.mark.parametrize("n", [1, 2])
def test_sac_agrees_with_a_numpy_reference(new_run, n):
    options = {"type": "sac", "gamma": 0.9, "n_step": n, "temperature": 0.3, "reward_scale": 2}
    run = warm_up(new_run("Shapes", {"actions": "continuous"}, agent=options))
    builder, rng = AgentBuilder(run.spec, run.environment), np.random.default_rng(0)
    sac = builder.build()
    for variable in sac.target_critics.weights:
        variable.assign(rng.normal(0, 0.3, variable.shape))
    rows = {
        name: column[0] for name, column in follow(run).table.sample(rng, 1, 200).windows.items()
    }
    draws = rng.normal(size=(200, 4)).astype("f")
    window = window_from(builder, rows)

    def mlp(weights, inputs):
        first, first_bias, second, second_bias = (variable.numpy() for variable in weights)
        return np.maximum(inputs @ first + first_bias, 0) @ second + second_bias

    def twins(critics, step, action):
        inputs = np.hstack([rows["observation_0"][:, step], action])
        return np.array([mlp(critics.weights[i : i + 4], inputs)[:, 0] for i in (0, 4)])

    def sample(step, draws):
        return reference_sample(mlp(sac.policy.weights, rows["observation_0"][:, step]), draws)

    action, log_density = sample(n, draws[:, :2])
    later = (twins(sac.target_critics, n, action).min(axis=0) - 0.3 * log_density) * ~rows[
        "terminal"
    ][:, n]
    target = 2 * rows["reward"][:, 1] + 0.9 * later
    if n == 2:
        second = 2 * rows["reward"][:, 2] - 0.3 * sample(1, draws[:, 2:])[1] + 0.9 * later
        target = np.where(rows["advances"][:, 1], 2 * rows["reward"][:, 1] + 0.9 * second, target)
    errors = twins(sac.critics, 0, rows["action"][:, 1]) - target
    loss = sac.critic_loss(window, FedNoise(200, {"normal": draws}))
    assert rows["terminal"].any()
    assert loss.steps.numpy() == pytest.approx(0.5 * (errors**2).sum(axis=0), abs=1e-3)
    assert loss.errors.numpy() == pytest.approx(np.abs(errors).mean(axis=0), abs=1e-4)

    action, log_density = sample(0, draws[:, :2])
    with tf.GradientTape() as tape:
        steps = sac.policy_loss(window, FedNoise(200, {"normal": draws})).steps
    expected = 0.3 * log_density - twins(sac.critics, 0, action).min(axis=0)
    assert steps.numpy() == pytest.approx(expected, abs=1e-4)
    slope = tape.gradient(steps, sac.log_temperature.value)
    assert float(slope) == pytest.approx((-log_density + 2).sum(), rel=1e-4)
