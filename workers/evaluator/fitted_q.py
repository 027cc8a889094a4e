"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), by ridge regression on random features.

Each round fits Q to r + gamma Q(s', pi(s')), so round n gives the return of n steps. The features
are fixed, so a round is one product of small matrices, and estimates have no training noise.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_RAMPS, _BUMPS = 300, 700
_BUMP_HEIGHT = 0.3
_RIDGE = 0.02
_INTERCEPT = 10.0  # so large that the ridge hardly shrinks it
_MAX_INPUTS = 128  # a wider state is projected
_TAIL = 0.001  # of each input's values at either end, which is clipped
_MIN_ACTION_DEVIATION = 0.05  # of half its range
_CHOICE_WEIGHT = 2.0  # another option counts as this many deviations
_USUAL = 0.99  # the quantile of logged steps, past which a step is outside the data
_NEGLIGIBLE_DISTANCE = 0.25  # between actions, in deviations
_NEGLIGIBLE_DISCOUNT = 1e-3
_DIVERGED = 1e20
_MAX_HORIZON = 2000
_MIN_EPISODE_STEPS = 3  # a dataset without one so long is of loose transitions


class LoggedRows(NamedTuple):
    """Whole episodes, as replay rows: a row's action and reward are those that led to it."""

    states: np.ndarray  # [R, D]
    actions: np.ndarray  # [R, A]: one-hot choices, and then amounts in [-1, 1]
    choice_columns: int  # how many of the A are one-hot
    rewards: np.ndarray
    terminal: np.ndarray
    position: np.ndarray
    time_limit: int | None  # the whole dataset's longest episode; None if all of them terminate


class PolicyValue(NamedTuple):
    returns: np.ndarray  # estimated, from each episode's first state
    outside_share: float  # of the logged states, where the policy's action is unlike the data
    effective_steps: float  # how many equally weighted steps the mean of `returns` is worth


class FittedQ:
    """`logged_returns` has each episode's own discounted return, over the same `horizon`."""

    def __init__(self, rows: LoggedRows, gamma: float) -> None:
        self.horizon = _horizon(rows.time_limit, gamma)
        self._steps = steps = np.flatnonzero(rows.position)
        self._firsts = np.flatnonzero(rows.position == 0)
        self._rewards = rows.rewards[steps].astype(np.float64)
        self._discounts = np.float32(gamma) * ~rows.terminal[steps]
        most_steps = (gamma ** np.arange(self.horizon)).sum()
        self._bounds = (
            most_steps * self._rewards.min(initial=0),
            most_steps * self._rewards.max(initial=0),
        )
        rng = np.random.default_rng(0)
        self._states = states = _standardised(rows.states, rng)
        taken = rows.actions[steps]
        self._action_mean = taken.mean(axis=0)
        self._action_scale = 1 / np.maximum(taken.std(axis=0), _MIN_ACTION_DEVIATION)
        self._action_scale[: rows.choice_columns] = _CHOICE_WEIGHT
        self._q = _Regression(self._inputs(states[steps - 1], taken), states.shape[1], rng)
        self._usual_leverage = _usual_limit(_leverage(self._q.logged))

        behaviour = _Regression(states[steps - 1], states.shape[1], rng)  # of the logged policy
        self._expected_actions = behaviour.leave_one_out(taken)
        self._usual_distance = _usual_limit(self._distance(taken))
        self.logged_returns = self._logged_returns(rows, gamma, behaviour)

    def evaluate(self, actions: np.ndarray) -> PolicyValue:
        """`actions` has the policy's action at each row, in the form of `LoggedRows.actions`."""
        features, asked = self._q.features(self._inputs(self._states, actions)), self._steps - 1
        backup = self._backup(self._q, features)
        *_, weights = _partial_sums(backup, self._rewards @ self._q.logged, self.horizon)
        returns = (features[self._firsts] @ weights).clip(*self._bounds)
        # Leverage finds gaps between logged actions, but among many inputs it misses a far one.
        is_outside = _leverage(features[asked]) > self._usual_leverage
        is_outside |= self._distance(actions[asked]) > self._usual_distance
        # The mean return is a weighted sum of the logged rewards. If the policy drifts to states
        # beyond the logs, a few of them get huge weights of both signs.
        *_, visits = _partial_sums(backup.T, features[self._firsts].mean(axis=0), self.horizon)
        shares = self._q.logged @ visits
        effective_steps = shares.sum() ** 2 / (shares @ shares)
        return PolicyValue(returns, float(is_outside.mean()), float(effective_steps))

    def _inputs(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        scaled = (actions - self._action_mean) * self._action_scale
        return np.hstack([states, scaled], dtype=np.float32)

    def _backup(self, regression: "_Regression", features: np.ndarray) -> np.ndarray:
        """The matrix that takes a value's weights to those of the discounted value one step on."""
        return (regression.logged.T @ (self._discounts[:, None] * features[self._steps])).astype(
            float
        )

    def _distance(self, actions: np.ndarray) -> np.ndarray:
        """From what the logged policy would be expected to do at each step."""
        scaled = (actions - self._expected_actions) * self._action_scale
        return np.maximum(np.linalg.norm(scaled, axis=1), _NEGLIGIBLE_DISTANCE)

    def _logged_returns(
        self, rows: LoggedRows, gamma: float, behaviour: "_Regression"
    ) -> np.ndarray:
        """An episode cut before the horizon gets the fitted value of the steps it lacks."""
        position, lasts = rows.position, np.append(self._firsts[1:], len(rows.position)) - 1
        counts = (position > 0) & (position <= self.horizon)
        discounted = counts * gamma ** np.maximum(position - 1, 0) * rows.rewards
        returns = np.add.reduceat(discounted, self._firsts)
        lacking = np.where(rows.terminal[lasts], 0, self.horizon - position[lasts])
        if lacking.max() > 0:
            features = behaviour.features(self._states)
            backup, first = self._backup(behaviour, features), self._rewards @ behaviour.logged
            for count, weights in enumerate(_partial_sums(backup, first, lacking.max()), 1):
                cut = lasts[is_due := lacking == count]
                returns[is_due] += gamma ** position[cut] * (features[cut] @ weights).clip(
                    *self._bounds
                )
        return returns


def _partial_sums(matrix: np.ndarray, vector: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """v, v + Mv, v + Mv + MMv, and so on. One that diverges stands still before it overflows."""
    total, most = np.zeros(len(vector)), _DIVERGED * np.abs(vector).max()
    for _ in range(count):
        if np.abs(total).max() <= most:
            total = vector + matrix @ total
        yield total


def _horizon(time_limit: int | None, gamma: float) -> int:
    fading = math.log(_NEGLIGIBLE_DISCOUNT, gamma) if 0 < gamma < 1 else _MAX_HORIZON * gamma
    limit = time_limit if time_limit and time_limit >= _MIN_EPISODE_STEPS else math.inf
    return max(1, math.ceil(min(fading, _MAX_HORIZON, limit)))


def _usual_limit(logged: np.ndarray) -> float:
    """With a margin, since many logged steps may tie at the quantile, and differ by rounding."""
    return 1.01 * float(np.quantile(logged, _USUAL))


def _leverage(features: np.ndarray) -> np.ndarray:
    """The variance of a prediction at each row of features, as a share of a target's noise."""
    return np.square(features).sum(axis=1)


def _standardised(states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if states.shape[1] > _MAX_INPUTS:
        projection = rng.standard_normal((states.shape[1], _MAX_INPUTS), np.float32)
        states = (states - states.mean(axis=0)) @ (projection / _deviation(states)[:, None])
    states = states.astype(np.float64)
    low, high = np.quantile(states, [_TAIL, 1 - _TAIL], axis=0)
    states = np.where(low < high, states.clip(low, high), states)
    return ((states - states.mean(axis=0)) / _deviation(states)).astype(np.float32)


def _deviation(columns: np.ndarray) -> np.ndarray:
    deviation = columns.std(axis=0)
    return np.where(deviation > 0, deviation, 1)


class _RandomFeatures:
    """Ramps, which carry trends, and bumps, which hold local detail such as an hour's price.

    Each depends on a random few of the inputs, and sits at a logged point.
    """

    def __init__(self, inputs: np.ndarray, state_width: int, rng: np.random.Generator) -> None:
        count, width = inputs.shape
        is_used = rng.random((width, _RAMPS)) < rng.uniform(0.1, 1, _RAMPS)
        is_used[rng.integers(width, size=_RAMPS), np.arange(_RAMPS)] = True
        slopes = rng.standard_normal((width, _RAMPS), np.float32) * is_used
        spread = np.maximum((inputs @ slopes).std(axis=0), 0.1 * np.linalg.norm(slopes, axis=0))
        self._slopes = slopes / spread / _RAMPS**0.5
        self._offsets = -(inputs[rng.integers(count, size=_RAMPS)] * self._slopes.T).sum(axis=1)

        self._centres = inputs[rng.integers(count, size=_BUMPS)].T
        precisions = rng.lognormal(0, 1.5, (width, _BUMPS)) * (rng.random((width, _BUMPS)) < 0.7)
        precisions[state_width:] *= 0.3  # values are smoother in the action than in the state
        self._precisions = (2 * precisions / state_width).astype(np.float32)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        ramps = np.maximum(inputs @ self._slopes + self._offsets, 0)
        pulls = self._precisions * self._centres
        distances = inputs**2 @ self._precisions - 2 * inputs @ pulls
        distances += (pulls * self._centres).sum(axis=0)
        # Past 30 a bump is 0 in effect, and smaller floats are slow to multiply.
        bumps = _BUMP_HEIGHT * np.exp(-distances.clip(0, 30))
        linear, intercept = inputs / inputs.shape[1] ** 0.5, np.full((len(inputs), 1), _INTERCEPT)
        return np.hstack([ramps, bumps, linear, intercept], dtype=np.float32)


class _Regression:
    """Ridge regression on the logged steps. Its features are whitened, so that the weights which
    fit some targets are just `targets @ logged`."""

    def __init__(self, inputs: np.ndarray, state_width: int, rng: np.random.Generator) -> None:
        self._random = _RandomFeatures(inputs, state_width, rng)
        raw = self._random(inputs).astype(np.float64)
        gram = raw.T @ raw + _RIDGE * np.eye(raw.shape[1])
        self._whitening = np.linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32)
        self.logged = raw.astype(np.float32) @ self._whitening

    def features(self, inputs: np.ndarray) -> np.ndarray:
        return self._random(inputs) @ self._whitening

    def leave_one_out(self, targets: np.ndarray) -> np.ndarray:
        """For each logged step, its row of targets as the other steps predict it."""
        residuals = targets - self.logged @ (self.logged.T @ targets)
        return targets - residuals / np.maximum(1 - _leverage(self.logged), 1e-3)[:, None]
