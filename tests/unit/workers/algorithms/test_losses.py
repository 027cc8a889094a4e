"""The losses of the Q learners, against RLax and worked numbers."""

import json

import numpy as np
import pytest
import tensorflow as tf

from harness import CHECKOUT
from replayforge.workers.algorithms.ids import information_ratios
from tests.support.agents import loss_of, new_builder, windows_of
from tests.support.parts import window_from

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

    def readout(self, features, noise):
        return tf.gather(self._outputs, tf.cast(features[:, 0], tf.int32))

    __call__ = readout


def on_tables(tables, mask=None, step=GOLDEN["step"], **options):
    """The real algorithm and a real window, but its heads look their outputs up in `tables`."""
    builder = new_builder({"gamma": 0.9, "n_step": 1, **options}, masked=mask is not None)
    size = len(step["action"])
    algorithm, rows = builder.build().algorithm, builder.blank_windows(size)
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
    algorithm.h = algorithm.z = algorithm.head  # for the agents that have these too
    algorithm.target_h = algorithm.target_z = algorithm.target_head
    return loss_of(algorithm.agent, window)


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
def test_q_learning_agrees_with_rlax(section, options, output, expected):
    loss = q_learning_on_tables(GOLDEN[section], **options)
    assert getattr(loss, output).numpy() == pytest.approx(GOLDEN[section][expected], abs=1e-4)


def test_rescaled_n_step_learning_agrees_with_rlax():
    golden = GOLDEN["sequence"]
    options = {"type": "r2d2", "gamma": 0.9, "n_step": 3, "network": {"recurrent": None}}
    builder = new_builder(options, replay={"sequence_length": 9})
    rows = [{"position": index, "observation_0": index} for index in range(10)]
    for row, action, reward in zip(rows[1:], golden["actions"], golden["rewards"], strict=True):
        row |= {"action": action, "reward": reward}
    rows[-1] |= {"last": True, "terminal": True}
    algorithm = builder.build().algorithm
    algorithm.head, algorithm.target_head = TableHead(golden["online"]), TableHead(golden["target"])
    window = window_from(builder, windows_of(builder, rows, [0]))
    loss = loss_of(algorithm.agent, window)
    assert loss.errors.numpy() == pytest.approx(golden["errors"], abs=1e-4)
    assert loss.steps.numpy() == pytest.approx(np.square(golden["errors"]) / 2, rel=1e-4)


@pytest.mark.parametrize("agent", ["bootstrapped_dqn", "dqn_ids"])
def test_each_head_of_an_ensemble_agrees_with_rlax(agent):
    errors = np.array(GOLDEN["quantile"]["head_errors"])
    options = SEVEN_HEADS | {"type": agent, "loss": "squared", "bootstrap_probability": 0.5}
    algorithm, window = on_tables(GOLDEN["quantile"], **options)
    loss, learns = loss_of(algorithm.agent, window), window.bootstrap_mask(7, 0.5).numpy()
    assert 0 < learns.mean() < 1
    assert loss.errors.numpy() == pytest.approx(np.abs(errors).mean(axis=1), abs=1e-4)
    assert loss.steps.numpy() == pytest.approx((learns * errors**2 / 2).sum(axis=1), abs=1e-3)


@pytest.mark.parametrize(
    ("agent", "section", "distribution"),
    [("c51_ids", "categorical", SEVEN_ATOMS), ("qr_dqn_ids", "quantile", SEVEN_QUANTILES)],
)
def test_the_noise_head_of_ids_agrees_with_rlax(agent, section, distribution):
    options = SEVEN_HEADS | {"type": agent, "distribution": distribution}
    algorithm, window = on_tables(GOLDEN["quantile"], **options)
    algorithm.z = TableHead(GOLDEN[section]["now"], GOLDEN[section]["later_online"])
    algorithm.target_z = TableHead(GOLDEN[section]["now"], GOLDEN[section]["later_target"])
    loss = loss_of(algorithm.agent, window)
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
def test_the_munchausen_target_matches_worked_examples(now_target, discount, target):
    tables = {"now": [[0, 0, 0]], "later_online": [[0, 0, 0]], "later_target": [[1, 1, 50]]}
    step = {"action": [1], "reward": [0], "discount": [discount]}
    options = {"type": "munchausen_dqn", "gamma": 0.99}
    loss = q_learning_on_tables(tables | {"now_target": [now_target]}, [1, 1, 0], step, **options)
    assert float(loss.errors[0]) == pytest.approx(target, abs=1e-5)


@pytest.mark.parametrize(("options", "beta"), [({"beta": 0}, 0), ({"stage_env_steps": 100}, 2 / 3)])
def test_momentum_averages_the_whole_target_that_rlax_gives(options, beta):
    golden, taken = GOLDEN["scalar"], (np.arange(8), np.int32(GOLDEN["step"]["action"]))
    average, old_average = np.random.default_rng(0).normal(size=(2, 8, 3))
    tables = golden | {"later_online": np.zeros((8, 3))}  # Q chooses nothing: the target H does
    algorithm, window = on_tables(tables, type="momentum_dqn", loss="squared", **options)
    algorithm.h = TableHead(average)
    algorithm.target_h = TableHead(old_average, golden["later_online"])
    loss = loss_of(algorithm.agent, window)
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
def test_an_illegal_action_is_never_bootstrapped_from(section, options):
    mask = np.outer(np.not_equal(GOLDEN["step"]["discount"], 0), [1, 0, 1])  # none at the end
    tempting = {name: np.array(table) for name, table in GOLDEN[section].items()}
    for name in ("later_online", "later_target"):
        tempting[name].reshape(8, 3, -1)[:, 1, -1] = 1e6
    plain = q_learning_on_tables(GOLDEN[section], mask, **options).steps.numpy()
    assert np.isfinite(plain).all()
    assert q_learning_on_tables(tempting, mask, **options).steps.numpy() == pytest.approx(plain)
    assert q_learning_on_tables(tempting, **options).steps.numpy() != pytest.approx(plain)
