"""Constant actions: which ones are worth trying, and how to play one. All are flat and encoded."""

from collections.abc import Sequence

import numpy as np

from replayforge.api_schema.actions import ActionSpace
from replayforge.workers.evaluator.behaviours import Act, Behaviour, episode_rng

_MAX_OPTIONS = 20  # a lone choice with no more options has each tried
_LEVELS = (0.5, 0.0, 1.0, 0.25, 0.75)  # of each choice's and amount's range


def candidates(actions: ActionSpace) -> list[np.ndarray]:
    """The action nearest to zero, which often means doing nothing, and a few across the range."""
    arrays, last_options = actions.arrays.values(), np.array(actions.choices) - 1
    low, high = np.concatenate([(array.low, array.high) for array in arrays], axis=1)
    found = [actions.encode(np.clip(0, low, high)).ravel()]
    if actions.kind == "discrete" and actions.size <= _MAX_OPTIONS:
        found += list(np.arange(actions.size)[:, None])
    else:
        found += [
            np.concatenate([np.round(level * last_options), [2 * level - 1] * actions.amounts])
            for level in _LEVELS
        ]
    return [np.array(action) for action in dict.fromkeys(tuple(map(float, x)) for x in found)]


def usual_action(actions: ActionSpace, taken: Sequence[np.ndarray]) -> np.ndarray:
    """Each choice's commonest option, and each amount's median."""
    columns, first_amount = np.reshape(taken, (len(taken), -1)).T, len(actions.choices)
    options = [np.bincount(column.astype(int)).argmax() for column in columns[:first_amount]]
    return np.array([*options, *map(np.median, columns[first_amount:])], float)


def always(actions: ActionSpace, action: np.ndarray) -> Behaviour:
    return lambda _: lambda step: env_action(actions, _nearest_legal(actions, action, step.mask))


def deviating(actions: ActionSpace, action: np.ndarray, chance: float, stream: int) -> Behaviour:
    """As `always`, but on each step with this chance of a random action."""

    def begin(seed: int) -> Act:
        rng, steady = episode_rng(seed, stream), always(actions, action)(seed)
        return lambda step: (
            actions.sample_env_action(rng, step.mask) if rng.random() < chance else steady(step)
        )

    return begin


def env_action(actions: ActionSpace, action: np.ndarray) -> object:
    batch = action.reshape(1, *actions.encoded_shape).astype(actions.encoded_dtype)
    return actions.decode(batch)[0]


def _nearest_legal(actions: ActionSpace, action: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    if mask is None:
        return action
    legal = action.copy()
    for index, allowed in enumerate(np.split(mask, np.cumsum(actions.choices)[:-1])):
        options = np.flatnonzero(allowed)
        legal[index] = options[np.abs(options - action[index]).argmin()]
    return legal
