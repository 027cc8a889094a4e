"""Actions with several choices, against references that list every combination in NumPy."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special, stats

from replayforge import Algorithm, Choice, Loss, Objective
from replayforge.workers.envs.spaces import describe_actions
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.ops.noise import FedNoise
from tests.support.agents import act, install_plugins, loss_of, new_builder
from tests.support.parts import window_from

SIZES, STARTS, OPTIONS, ROWS = [3, 3, 1, 2], np.array([0, 3, 6, 7]), 9, 40
COMBINATIONS = np.array(list(itertools.product(*map(range, SIZES))))
MULTI = describe_actions(spaces.MultiDiscrete(SIZES))
MIXED = describe_actions(spaces.Tuple([spaces.MultiDiscrete(SIZES), spaces.Box(-1, 1, (2,))]))
ATOMS = np.linspace(-3, 3, 7)
EVERY_ROW = np.arange(ROWS)
SETTINGS = {"gamma": 0.9, "n_step": 1, "reward_scale": 1}
SETTINGS["network"] = {"hidden": [16], "normalize_observations": False}


class Case:
    """An agent with random weights, and random masked transitions."""

    def __init__(self, space, **options):
        data = {"offline": "any"} if options["type"] == "bc" else {}
        builder = new_builder(SETTINGS | options, space, masked=True, data=data)
        self.agent, rng = builder.build(), np.random.default_rng(0)
        for name, variable in self.agent.variables().items():
            if name.removeprefix("target_").split("/")[0] in ("q", "critics", "policy"):
                variable.assign(rng.normal(0, 0.4, variable.shape))
        rows = self.rows = builder.blank_windows(ROWS)
        self.masks = rng.random((2, ROWS, OPTIONS)) < 0.5
        for mask in self.masks:
            mask[EVERY_ROW[:, None], STARTS + rng.integers(SIZES, size=(ROWS, 4))] = True
        self.observations = np.float32(rng.uniform(-1, 1, (2, ROWS, 3)))
        self.action, self.reward = space.sample(rng, ROWS, self.masks[0]), rng.normal(size=ROWS)
        self.columns = STARTS + np.int32(self.action[:, :4])
        self.discount = 0.9 * (rng.random(ROWS) < 0.8)
        rows["observation_0"][:] = self.observations.swapaxes(0, 1)
        rows["action_mask"][:] = self.masks.swapaxes(0, 1)
        rows["action"][:, 1], rows["reward"][:, 1] = self.action, self.reward
        rows["advances"][:, 0], rows["terminal"][:, 1] = True, self.discount == 0
        self.normals, self.builder = np.float32(rng.normal(size=(ROWS, 2))), builder

    def loss(self, name="loss"):
        window = window_from(self.builder, self.rows)
        return loss_of(self.agent, window, name, FedNoise(ROWS, {"normal": self.normals}))

    def act(self, **arguments):
        features, mask = tf.constant(self.observations[0]), tf.constant(self.masks[0])
        return act(self.agent, features, mask=mask, **arguments)

    def network(self, name, inputs, first=0):
        weights = self.agent.networks[name].weights[first : first + 4]
        hidden, hidden_bias, last, last_bias = (np.float64(w.numpy()) for w in weights)
        return np.maximum(inputs @ hidden + hidden_bias, 0) @ last + last_bias

    def is_legal(self, step):
        """`[N, combinations]`."""
        return self.masks[step][:, STARTS + COMBINATIONS].all(axis=-1)

    def q(self, name, step):
        """`[N, combinations, width]`."""
        outputs = self.network(name, self.observations[step]).reshape(ROWS, OPTIONS, -1)
        return outputs[:, STARTS + COMBINATIONS].mean(axis=2)

    def taken(self, per_combination):
        return per_combination[EVERY_ROW, np.ravel_multi_index((self.columns - STARTS).T, SIZES)]

    def policy(self, step):
        """The chance of each combination; and the amounts for `normals`, with their log density."""
        outputs = self.network("policy", self.observations[step])
        logits = outputs[:, STARTS + COMBINATIONS].sum(axis=-1)
        chances = special.softmax(np.where(self.is_legal(step), logits, -np.inf), axis=1)
        mean, log_std = np.hsplit(outputs[:, OPTIONS:], 2)
        std = np.exp(np.minimum(log_std, 2))
        drawn = mean + std * self.normals[:, : mean.shape[1]]
        log_density = stats.norm.logpdf(drawn, mean, std) + 2 * np.log(np.cosh(drawn))
        return chances, np.tanh(drawn), log_density.sum(axis=1)

    def twins(self, name, step, amounts):
        """`[2, N, combinations]`."""
        inputs = np.hstack([self.observations[step], amounts])
        outputs = np.array([self.network(name, inputs, first) for first in (0, 4)])
        return outputs[..., :1] + outputs[..., 1 + STARTS + COMBINATIONS].mean(axis=-1)


@pytest.mark.parametrize("double", [False, True])
def test_dqn_bootstraps_from_the_best_legal_combination(double):
    case = Case(MULTI, type="dqn", double=double)
    selector = case.q("q" if double else "target_q", 1)[..., 0]
    best = np.where(case.is_legal(1), selector, -np.inf).argmax(axis=1)
    assert (best != selector.argmax(axis=1)).any()
    target = case.reward + case.discount * case.q("target_q", 1)[EVERY_ROW, best, 0]
    loss, value = case.loss(), case.taken(case.q("q", 0))[:, 0]
    assert loss.errors.numpy() == pytest.approx(target - value, abs=1e-5)
    assert loss.steps.numpy() == pytest.approx((target - value) ** 2 / 2, abs=1e-5)
    assert loss.metrics["value"].numpy() == pytest.approx(value, abs=1e-5)


def coupled_parts(case, name, step):
    """The reward and the future value of each combination, each `[N, combinations]`."""
    weights = [np.float64(w.numpy()) for w in case.agent.networks[name].weights]
    inputs, chosen = case.observations[step], STARTS + COMBINATIONS
    embedding = np.maximum(inputs @ weights[0] + weights[1], 0)
    alone, offsets, slopes = (embedding @ weights[i] + weights[i + 1] for i in (2, 4, 6))
    excess = np.maximum(offsets[:, None] + weights[8][chosen].sum(axis=1), 0)
    reward = alone[:, chosen].mean(axis=2) + (slopes[:, None] * excess).sum(axis=2) / 2
    return reward, case.network(name, inputs, 9)[:, chosen].mean(axis=2)


def coupled_case(**options):
    return Case(MULTI, type="coupled_dqn", couplings=4, dueling=False, **options)


def test_coupled_dqn_fits_the_reward_and_the_future_apart():
    case = coupled_case()
    # With one choice left free, hill climbing must find the best combination.
    case.masks[1, :, 3:] = np.isin(range(3, OPTIONS), [4, 6, 7])
    case.rows["action_mask"][:, 1] = case.masks[1]
    best = np.where(case.is_legal(1), sum(coupled_parts(case, "q", 1)), -np.inf).argmax(axis=1)
    later = case.discount * sum(coupled_parts(case, "target_q", 1))[EVERY_ROW, best]
    reward, future = map(case.taken, coupled_parts(case, "q", 0))
    loss = case.loss()
    expected = ((case.reward - reward) ** 2 + (later - future) ** 2) / 2
    assert loss.steps.numpy() == pytest.approx(expected, abs=1e-4)
    assert loss.errors.numpy() == pytest.approx(case.reward + later - reward - future, abs=1e-5)
    assert loss.metrics["value"].numpy() == pytest.approx(reward + future, abs=1e-5)


def test_coupled_dqn_finds_the_best_legal_combination_where_each_choice_alone_would_not():
    case = coupled_case(search_starts=64)
    effects = case.agent.networks["q"].weights[8]
    effects.assign(5 * effects.numpy())
    values = np.where(case.is_legal(0), sum(coupled_parts(case, "q", 0)), -np.inf)
    choice = case.act()
    assert choice.action.numpy().tolist() == COMBINATIONS[values.argmax(axis=1)].tolist()
    assert choice.state_value.numpy() == pytest.approx(values.max(axis=1), abs=1e-5)
    alone = case.network("q", case.observations[0]) + case.network("q", case.observations[0], 9)
    uncoupled = np.where(case.is_legal(0), alone[:, STARTS + COMBINATIONS].sum(axis=2), -np.inf)
    assert (uncoupled.argmax(axis=1) != values.argmax(axis=1)).any()


def test_quantiles_of_a_combination_are_the_mean_of_its_options():
    distribution = {"quantiles": 5, "huber_threshold": 0}
    case = Case(MULTI, type="qr_dqn", distribution=distribution)
    later = case.q("target_q", 1)
    best = np.where(case.is_legal(1), later.mean(axis=-1), -np.inf).argmax(axis=1)
    targets = case.reward[:, None] + case.discount[:, None] * later[EVERY_ROW, best]
    errors = targets[:, None, :] - case.taken(case.q("q", 0))[:, :, None]
    levels = np.array([0.1, 0.3, 0.5, 0.7, 0.9])[:, None]
    pinball = (errors * (levels - (errors < 0))).mean(axis=2).sum(axis=1)
    assert case.loss().steps.numpy() == pytest.approx(pinball, abs=1e-5)


def test_logits_of_a_combination_are_the_mean_of_its_options():
    case = Case(MULTI, type="c51", distribution={"atoms": 7, "v_min": -3, "v_max": 3})
    case.rows["action_mask"][:, 1] = np.isin(range(OPTIONS), STARTS + COMBINATIONS[9])
    masses = special.softmax(case.q("target_q", 1)[:, 9], axis=1)
    returns = (case.reward[:, None] + case.discount[:, None] * ATOMS).clip(-3, 3)
    target = np.einsum("nf,nft->nt", masses, (1 - abs(returns[..., None] - ATOMS)).clip(0))
    log_probs = special.log_softmax(case.taken(case.q("q", 0)), axis=1)
    assert case.loss().steps.numpy() == pytest.approx(-(target * log_probs).sum(axis=1), abs=1e-5)


def test_an_option_is_valued_with_the_other_choices_at_their_best():
    case = Case(MULTI, type="dqn")
    choice, q = case.act(), np.where(case.is_legal(0), case.q("q", 0)[..., 0], -np.inf)
    assert choice.action.numpy().tolist() == COMBINATIONS[q.argmax(axis=1)].tolist()
    assert choice.state_value.numpy() == pytest.approx(q.max(axis=1), abs=1e-5)
    has_option = [(option == STARTS + COMBINATIONS).any(axis=1) for option in range(OPTIONS)]
    expected = np.transpose([q[:, columns].max(axis=1) for columns in has_option])
    assert choice.values.numpy()[case.masks[0]] == pytest.approx(expected[case.masks[0]], abs=1e-5)


@pytest.mark.parametrize(("space", "agent"), [(MULTI, "dqn"), (MIXED, "sac")])
def test_a_choice_with_no_legal_option_leaves_nothing_to_bootstrap_from(space, agent):
    case = Case(space, type=agent)
    case.rows["action_mask"][:, 1, 3:6] = False
    errors = case.loss().errors.numpy()
    case.rows["terminal"][:, 1] = True
    assert np.isfinite(errors).all()
    assert errors.tolist() == case.loss().errors.numpy().tolist()


def explored(case, mask, count=20_000):
    """The indices that one state gets, each with fresh noise."""
    rng = np.random.default_rng(1)
    noise = {"uniform": rng.random((count, 13), "f"), "normal": np.zeros((count, 2), "f")}
    features, masks = (tf.constant([x.tolist()] * count) for x in (case.observations[0, 0], mask))
    return np.int32(act(case.agent, features, True, masks, noise).action[:, :4])


def test_each_choice_explores_apart_from_the_others_among_its_legal_options():
    case, mask = Case(MULTI, type="dqn", epsilon=0.3), np.array([1, 0, 1, 1, 1, 1, 1, 0, 1], bool)
    case.masks[0, 0] = mask
    indices = explored(case, mask)
    assert set((STARTS + indices).ravel()) == set(np.flatnonzero(mask))
    strays = indices != case.act().action.numpy()[0]
    assert strays.mean(axis=0) == pytest.approx([0.15, 0.2, 0, 0], abs=0.01)
    assert (strays[:, 0] & strays[:, 1]).mean() == pytest.approx(0.15 * 0.2, abs=0.005)


@pytest.mark.parametrize("space", [MULTI, MIXED], ids=["multi_discrete", "mixed"])
def test_sac_takes_the_exact_mean_over_the_legal_combinations(space):
    case = Case(space, type="sac", temperature=0.3, choice_entropy_share=0.4)
    chances, amounts, log_density = case.policy(1)
    later = (chances * case.twins("target_critics", 1, amounts)).sum(axis=-1).min(axis=0)
    target = case.reward + case.discount * (later - 0.3 * log_density)
    errors = [case.taken(q) - target for q in case.twins("critics", 0, case.action[:, 4:])]
    assert case.loss().steps.numpy() == pytest.approx(np.square(errors).sum(0) / 2, abs=1e-3)

    chances, amounts, log_density = case.policy(0)
    value = (chances * case.twins("critics", 0, amounts)).sum(axis=-1).min(axis=0)
    entropy = stats.entropy(chances, axis=1) - log_density
    trained = [case.agent.networks[name].weights for name in ("choice_temperatures", "policy")]
    with tf.GradientTape() as tape:
        loss = case.loss("policy_loss")
    assert loss.steps.numpy() == pytest.approx(-value - 0.3 * entropy, abs=1e-4)
    assert loss.metrics["entropy"].numpy() == pytest.approx(entropy, abs=1e-3)
    (slopes,), gradients = tape.gradient(loss.steps, [[w.value for w in x] for x in trained])
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    for choice, size in enumerate(SIZES):
        marginal = chances @ np.eye(size)[COMBINATIONS[:, choice]]
        excess = stats.entropy(marginal, axis=1) - 0.4 * np.log((marginal > 0).sum(axis=1))
        assert float(slopes[choice]) == pytest.approx(excess.sum(), abs=1e-4)


def test_sac_samples_its_policy_and_is_greedy_without_noise():
    case = Case(MIXED, type="sac", entropy_free_critics={"samples": 3})
    case.masks[0, 0] = [1, 0, 1, 1, 1, 1, 1, 1, 1]
    chances, choice = case.policy(0)[0], case.act()
    assert choice.action[:, :4].numpy().tolist() == COMBINATIONS[chances.argmax(axis=1)].tolist()
    assert choice.state_value.shape == [ROWS]
    drawn = np.ravel_multi_index(explored(case, case.masks[0, 0]).T, SIZES)
    shares = np.bincount(drawn, minlength=len(COMBINATIONS)) / len(drawn)
    assert shares == pytest.approx(chances[0], abs=0.01)
    assert not shares[~case.is_legal(0)[0]].any()


@pytest.mark.parametrize(
    ("space", "loss"), [(MULTI, "likelihood"), (MIXED, "likelihood"), (MIXED, "squared")]
)
def test_bc_adds_the_losses_of_the_choices_and_the_amounts(space, loss):
    case = Case(space, type="bc", loss=loss, gamma=0)
    outputs, amounts = case.network("policy", case.observations[0]), case.action[:, 4:]
    logits = np.where(case.is_legal(0), outputs[:, STARTS + COMBINATIONS].sum(axis=-1), -np.inf)
    expected, mean = -case.taken(special.log_softmax(logits, axis=1)), outputs[:, 9:11]
    if loss == "squared":
        expected += np.square(np.tanh(mean) - amounts).mean(axis=1)
    else:
        amounts, std = amounts.clip(-0.995, 0.995), np.exp(np.minimum(outputs[:, 11:], 2))
        log_density = stats.norm.logpdf(np.arctanh(amounts), mean, std) - np.log(1 - amounts**2)
        expected -= log_density.sum(axis=1)
    greedy = COMBINATIONS[logits.argmax(axis=1)]
    assert case.loss().steps.numpy() == pytest.approx(expected, rel=1e-4, abs=1e-5)
    accuracy = (greedy == case.action[:, :4]).mean(axis=1)
    assert case.loss().metrics["accuracy"].numpy() == pytest.approx(accuracy)
    assert case.act().action.numpy() == pytest.approx(np.hstack([greedy, np.tanh(mean)]), abs=1e-5)


class LastOptions(Algorithm):
    action_kinds = ("mixed",)

    def make_networks(self):
        return {"head": tf.keras.layers.Dense(1)}

    def objectives(self):
        return [
            Objective("loss", lambda x: Loss(self.networks["head"](x.features)[:, 0]), ["head"])
        ]

    def act(self, step):
        action = [size - 1.0 for size in self.action_choices] + [5.0] * self.action_amounts
        action = action + 0 * step.features[:, :1]
        return Choice(action, tf.ones_like(step.mask, tf.float32))


def test_a_plugin_may_take_mixed_actions_and_only_its_amounts_are_clipped(tmp_path, monkeypatch):
    install_plugins(tmp_path, monkeypatch, last=f"{__name__}:LastOptions")
    case = Case(MIXED, type="lab.last")
    choice = case.act()
    assert choice.action.numpy().tolist() == [[2, 2, 0, 1, 1, 1]] * ROWS
    assert choice.values.numpy().tolist() == case.masks[0].tolist()
    assert Exporter(case.builder).litert_error is None
