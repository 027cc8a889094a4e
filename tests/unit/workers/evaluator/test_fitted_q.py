"""Fitted Q evaluation, against dynamic programming on small tasks whose values are known."""

import numpy as np
import pytest

from replayforge.workers.evaluator.fitted_q import FittedQ, LoggedRows

STATES, GAMMA = 5, 0.9


def move(state, action):
    """A walk on a line. Going left pays a little, and arriving at the right end pays more."""
    after = min(max(state + (1 if action else -1), 0), STATES - 1)
    return after, 100.0 if after == STATES - 1 else 10.0 * (action == 0)


def true_return(policy, steps, ends_at_right):
    state, total = 0, 0.0
    for step in range(steps):
        state, reward = move(state, policy[state])
        total += GAMMA**step * reward
        if ends_at_right and state == STATES - 1:
            break
    return total


def walk(lengths, ends_at_right=False, choose=None):
    rng, rows = np.random.default_rng(0), []
    for length in lengths:
        rows.append((state := 0 if length > 1 else rng.integers(STATES), 0, 0.0, False, 0))
        for position in range(1, length + 1):
            action = choose(state) if choose else rng.integers(2)
            state, reward = move(state, action)
            rows.append((state, action, reward, ends_at_right and state == STATES - 1, position))
            if rows[-1][3]:
                break
    states, actions, rewards, terminal, position = map(np.array, zip(*rows, strict=True))
    limit = None if terminal.sum() == len(lengths) else position.max()
    seen = states[:, None] * 1000.0
    return LoggedRows(seen, np.eye(2)[actions], 2, rewards, terminal, position, limit)


def evaluate(fitted, rows, policy):
    return fitted.evaluate(np.eye(2)[np.take(policy, rows.states[:, 0].astype(int) // 1000)])


@pytest.mark.parametrize(("length", "ends_at_right"), [(12, False), (12, True), (10_000, True)])
def test_estimates_are_the_true_returns_over_the_logged_horizon(length, ends_at_right):
    rows = walk([length] * 60, ends_at_right)
    fitted = FittedQ(rows, GAMMA)
    for policy in ([1] * 5, [0] * 5, [1, 1, 0, 1, 1]):
        value = evaluate(fitted, rows, policy)
        assert value.returns == pytest.approx(true_return(policy, length, ends_at_right), rel=0.01)
    by_hand = np.split(rows.rewards, np.flatnonzero(rows.position == 0)[1:])
    expected = [np.polyval(rewards[: fitted.horizon + 1][:0:-1], GAMMA) for rewards in by_hand]
    assert fitted.logged_returns == pytest.approx(expected)


def test_the_logged_policy_scores_as_its_own_estimate_though_episodes_are_cut_unevenly():
    rows = walk([20, 3, 7] * 30, choose=lambda state: 1)
    fitted, expected = FittedQ(rows, GAMMA), true_return([1] * 5, 20, False)
    assert fitted.logged_returns == pytest.approx(expected, rel=0.01)
    assert evaluate(fitted, rows, [1] * 5).returns == pytest.approx(expected, rel=0.01)


def test_loose_transitions_are_valued_beyond_their_one_step():
    rows = walk([1] * 600)
    returns = evaluate(FittedQ(rows, GAMMA), rows, [1] * 5).returns
    from_left = returns[rows.states[rows.position == 0, 0] == 0]
    assert from_left == pytest.approx(true_return([1] * 5, 1000, False), rel=0.01)


@pytest.mark.parametrize("width", [2, 17])
def test_only_a_policy_unlike_the_logs_is_outside_them(width):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(3000, width))
    rule = np.tanh(states[:, :2]) / 2
    logged = np.roll(rule + rng.normal(0, 0.05, rule.shape), 1, axis=0)
    position = np.arange(3000) % 30
    fitted = FittedQ(LoggedRows(states, logged, 0, states[:, 0], position < 0, position, 29), GAMMA)
    assert fitted.evaluate(rule).outside_share < 0.02
    assert fitted.evaluate(-rule).outside_share > 0.5
    assert fitted.evaluate(np.ones_like(rule)).outside_share > 0.5


def test_an_option_that_a_fixed_rule_never_took_is_outside_the_logs():
    rows = walk([12] * 60, choose=lambda state: int(state < 3))
    fitted = FittedQ(rows, GAMMA)
    assert evaluate(fitted, rows, [1, 1, 1, 0, 0]).outside_share == 0
    assert evaluate(fitted, rows, [0, 0, 0, 1, 1]).outside_share == 1


def test_a_policy_that_drifts_beyond_the_logged_states_rests_on_few_steps():
    """A thermostat is sometimes overridden. Its heater is often off, but never for long."""
    rng, rows = np.random.default_rng(0), []
    for position in np.arange(2000) % 100:
        if not position:
            warmth, is_on = rng.normal(), 0
        else:
            is_on = rng.integers(2) if rng.random() < 0.3 else int(warmth < 0)
            warmth += is_on - 0.5 + rng.normal(0, 0.1)
        rows.append((warmth, is_on, -(warmth**2), position))
    warmth, is_on, rewards, position = map(np.array, zip(*rows, strict=True))
    logs = LoggedRows(warmth[:, None], np.eye(2)[is_on], 2, rewards, position < 0, position, 99)
    fitted = FittedQ(logs, 0.99)
    thermostat, never = (fitted.evaluate(np.eye(2)[x]) for x in (1 * (warmth < 0), 0 * is_on))
    assert thermostat.effective_steps > 1000
    assert never.effective_steps < 10 and never.outside_share < 0.2
