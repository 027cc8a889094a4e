"""`env.action_repeat`: one decision, held for several of the environment's own steps."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from replayforge.api_schema.actions import ActionSpace
from replayforge.workers.envs.info import EARLIER_INFOS

if TYPE_CHECKING:
    from replayforge.workers.envs.checked import TimeStep

_MAX_INFO_DEPTH = 5


def repeat_action(
    step: Callable[[Any], TimeStep], action: Any, times: int, space: ActionSpace
) -> TimeStep:
    """The last step, with the sum of the rewards and with the earlier steps' infos.

    Stops early if the episode ends, or if the mask no longer allows the action.
    """
    earlier_infos = []
    last = step(copy.deepcopy(action))  # an environment may change its argument
    reward = last.reward
    for _ in range(times - 1):
        if last.ended or not space.allows(action, last.mask):
            break
        earlier_infos.append(_snapshot(last.info))
        last = step(copy.deepcopy(action))
        reward += last.reward
    return replace(last, reward=reward, info={**last.info, EARLIER_INFOS: earlier_infos})


def _snapshot(value: Any, depth: int = _MAX_INFO_DEPTH) -> Any:
    """Copies an info's mappings and single numbers, which the next step may overwrite."""
    if isinstance(value, Mapping) and depth:
        return {key: _snapshot(inner, depth - 1) for key, inner in value.items()}
    if isinstance(value, np.ndarray):
        return value.copy() if value.size == 1 else value
    return value[:] if isinstance(value, list) and len(value) == 1 else value
