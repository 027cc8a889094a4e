"""New items' priorities from the Q values that actors sent, as in Ape-X (Horgan et al., 2018).

This is the learner's own TD error, with the actor's network in place of the online and the target
network. It is worked out here, where rows from different chunks are already joined.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.replay.chunk import VALUES
from replayforge.workers.replay.store import RowStore, WindowShape

_PRIORITY_ETA = 0.9  # as in `ops.losses.window_priorities`
_RESCALING_EPSILON = 1e-3  # as in `ops.values.RescaledScalar`


class ActorPriorities:
    """`reward_unit` gives the learner's present unit, which is 0 until it has been measured."""

    def __init__(self, spec: ExperimentSpec, reward_unit: Callable[[], float]) -> None:
        self._agent, self._reward_unit = spec.agent, reward_unit
        length, n_step = spec.replay.sequence_length, spec.agent.n_step
        # An observation's value comes with the action taken on it, and so one row later.
        self.shape = replace(WindowShape.of(spec), lookahead=n_step + 1)
        self._forward = replace(self.shape, burn_in=0, frame_stack=1)
        self._next_n = np.arange(length)[:, None] + np.arange(n_step)
        self._gammas = spec.agent.gamma ** np.arange(n_step + 1)

    def of(self, store: RowStore, starts: np.ndarray) -> np.ndarray:
        """NaN for an item that lacks a value: one with a step of the random warm-up, or one that
        bootstraps from a truncated episode's last observation, on which no actor acts."""
        length, n_step = self._next_n.shape
        path, scale = store.paths(starts, self._forward), self._reward_scale()
        steps, is_step = path[:, 1:], path[:, 1:] != path[:, :-1]
        rewards = store.get("reward", steps).astype(np.float64)
        if limit := self._agent.reward_clip:
            rewards = rewards.clip(-limit, limit)
        rewards = np.where(is_step, rewards, 0.0) * scale
        with np.errstate(invalid="ignore"):  # infinite values give NaN
            values = store.get(VALUES, steps).astype(np.float64) * scale
            v_t = np.where(is_step, values[..., 0], np.nan)[:, n_step:]
            v_t[store.get("terminal", path[:, n_step:-1])] = 0
            target = rewards[:, self._next_n] @ self._gammas[:-1] + self._gammas[-1] * v_t
            # Each choice's option moves the network's output away from the greedy action's.
            outputs = self._as_output(values[:, :length])
            qa_tm1 = outputs[..., 0] + (outputs[..., 1:] - outputs[..., :1]).sum(axis=-1)
            errors = np.where(is_step[:, :length], abs(self._as_output(target) - qa_tm1), 0.0)
        mean = errors.sum(axis=1) / is_step[:, :length].sum(axis=1)
        return _PRIORITY_ETA * errors.max(axis=1) + (1 - _PRIORITY_ETA) * mean

    def _reward_scale(self) -> float:
        """NaN until there is a unit, since no error can be compared with the learner's before."""
        if self._agent.reward_scale != "auto":
            return self._agent.reward_scale
        return 1 / (self._reward_unit() or np.nan)

    def _as_output(self, values: np.ndarray) -> np.ndarray:
        if not self._agent.rescales_values:
            return values
        return np.sign(values) * (np.sqrt(abs(values) + 1) - 1) + _RESCALING_EPSILON * values
