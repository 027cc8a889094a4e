"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), by ridge regression on random features.

Each round fits Q to r + gamma Q(s', pi(s')), so round n gives the return of n steps. The features
are fixed, so a policy always gets the same estimate, and two policies differ by no training noise.
"""

import math
from collections.abc import Iterator
from itertools import islice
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
_DIVERGED_WEIGHT = 1e6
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


class PolicyValue(NamedTuple):
    returns: np.ndarray  # estimated, from each episode's first state
    outside_share: float  # of the logged states, where the policy's action is unlike the data
    effective_steps: float  # how many equally weighted steps the mean of `returns` is worth


class FittedQ:
    """`logged_returns` has each episode's own discounted return, over the same `horizon`."""

    def __init__(self, rows: LoggedRows, gamma: float) -> None:
        self._steps = steps = np.flatnonzero(rows.position)
        self._firsts = np.flatnonzero(rows.position == 0)
        self._rewards = rows.rewards[steps].astype(np.float64)
        self._discounts = gamma * ~rows.terminal[steps]
        rng = np.random.default_rng(0)
        self._states = _standardised(rows.states, rng)
        taken = rows.actions[steps]
        self._action_mean = taken.mean(axis=0)
        self._action_scale = 1 / np.maximum(taken.std(axis=0), _MIN_ACTION_DEVIATION)
        self._action_scale[: rows.choice_columns] = _CHOICE_WEIGHT
        inputs = self._inputs(self._states[steps - 1], taken)
        self._features = _RandomFeatures(inputs, self._states.shape[1], rng)
        features = self._features(inputs)
        self._ridge = _Ridge(features)
        self._usual_leverage = np.quantile(self._ridge.leverage(features), _USUAL)

        # A model of the logged policy, on the states alone.
        features = _RandomFeatures(self._states, self._states.shape[1], rng)(self._states)
        by_state = _Ridge(features[steps - 1])
        self._expected_actions = by_state.leave_one_out(features[steps - 1], taken)
        self._usual_distance = np.quantile(self._distance(taken), _USUAL)
        lasts = np.append(self._firsts[1:], len(rows.position)) - 1
        self.horizon = _horizon(rows.position[lasts], rows.terminal[lasts], gamma)
        values = self._rounds(by_state, features)
        self.logged_returns = self._logged_returns(rows, lasts, gamma, values)

    def evaluate(self, actions: np.ndarray) -> PolicyValue:
        """`actions` has the policy's action at each row, in the form of `LoggedRows.actions`."""
        features, asked = self._features(self._inputs(self._states, actions)), self._steps - 1
        values = next(islice(self._rounds(self._ridge, features), self.horizon - 1, None))
        # Leverage finds gaps between logged actions, but among many inputs it misses a far one.
        is_outside = self._ridge.leverage(features[asked]) > self._usual_leverage
        is_outside |= self._distance(actions[asked]) > self._usual_distance
        outside_share = float(is_outside.mean())
        return PolicyValue(values[self._firsts], outside_share, self._effective_steps(features))

    def _effective_steps(self, features: np.ndarray) -> float:
        """The estimate is a weighted sum of logged rewards, and this finds the weights.

        If the policy drifts to states beyond the logs, a few get huge weights of both signs.
        """
        visits, total = np.zeros(len(features), np.float32), np.zeros(len(self._steps))
        visits[self._firsts] = 1 / len(self._firsts)
        for _ in range(self.horizon):
            total += (weights := self._ridge.target_weights(visits @ features))
            if np.abs(weights).max() > _DIVERGED_WEIGHT:
                return 0.0
            visits[:] = 0
            visits[self._steps] = self._discounts * weights
        return float(total.sum() ** 2 / (total @ total))

    def _distance(self, actions: np.ndarray) -> np.ndarray:
        """From what the logged policy would be expected to do at each step."""
        scaled = (actions - self._expected_actions) * self._action_scale
        return np.maximum(np.linalg.norm(scaled, axis=1), _NEGLIGIBLE_DISTANCE)

    def _inputs(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        scaled = (actions - self._action_mean) * self._action_scale
        return np.hstack([states, scaled], dtype=np.float32)

    def _rounds(self, ridge: "_Ridge", features: np.ndarray) -> Iterator[np.ndarray]:
        """Each row's value over 1, 2, 3, … steps."""
        values = np.zeros(len(features))
        while True:
            targets = self._rewards + self._discounts * values[self._steps]
            # Off the data a regression can overshoot, and each round would multiply that.
            values = ridge.predict(features, targets).clip(targets.min(), targets.max())
            yield values

    def _logged_returns(
        self, rows: LoggedRows, lasts: np.ndarray, gamma: float, rounds: Iterator[np.ndarray]
    ) -> np.ndarray:
        """An episode cut before the horizon gets the fitted value of the steps it lacks."""
        position = rows.position
        weights = gamma ** np.maximum(position - 1, 0) * (
            (position > 0) & (position <= self.horizon)
        )
        returns = np.add.reduceat(weights * rows.rewards, self._firsts)
        lacking = np.where(rows.terminal[lasts], 0, self.horizon - position[lasts])
        for count, values in enumerate(islice(rounds, max(0, lacking.max())), 1):
            cut = lasts[is_due := lacking == count]
            returns[is_due] += gamma ** position[cut] * values[cut]
        return returns


def _horizon(lengths: np.ndarray, terminated: np.ndarray, gamma: float) -> int:
    """The longest episode's steps, which are the time limit if the logs have one."""
    fading = math.log(_NEGLIGIBLE_DISCOUNT, gamma) if 0 < gamma < 1 else _MAX_HORIZON * gamma
    has_limit = not terminated.all() and lengths.max() >= _MIN_EPISODE_STEPS
    steps = min(fading, _MAX_HORIZON, lengths.max() if has_limit or gamma == 1 else math.inf)
    return max(1, math.ceil(steps))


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


class _Ridge:
    def __init__(self, features: np.ndarray) -> None:
        exact = features.astype(np.float64)
        gram = exact.T @ exact + _RIDGE * np.eye(exact.shape[1])
        whitening = np.linalg.inv(np.linalg.cholesky(gram)).T
        self._whitening = whitening.astype(np.float32)
        self._solver = (whitening @ whitening.T @ exact.T).astype(np.float32)

    def predict(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Fits one target for each logged step, and predicts at `features`."""
        mean, scale = targets.mean(), targets.std() or 1.0
        weights = self._solver @ ((targets - mean) / scale).astype(np.float32)
        return mean + scale * (features @ weights).astype(np.float64)

    def target_weights(self, features: np.ndarray) -> np.ndarray:
        """The weight of each step's target in the prediction at one row of features."""
        return features @ self._solver

    def leave_one_out(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each logged step, its row of targets as the other steps predict it."""
        residuals = targets - features @ (self._solver @ targets)
        return targets - residuals / np.maximum(1 - self.leverage(features), 1e-3)[:, None]

    def leverage(self, features: np.ndarray) -> np.ndarray:
        """The variance of each prediction, as a share of a target's noise."""
        return np.square(features @ self._whitening).sum(axis=1)
