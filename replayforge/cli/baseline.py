"""The user's own rule, which `evaluate` plays beside a policy."""

import copy
import importlib
import re
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from replayforge.api_schema.actions import ActionSpace
from replayforge.api_schema.base import MODULE_PATTERN
from replayforge.workers.envs.checked import TimeStep
from replayforge.workers.evaluator.behaviours import Behaviour
from replayforge.workers.runtime.user_code import blaming


class Baseline:
    def __init__(self, path: str) -> None:
        if not re.fullmatch(rf"{MODULE_PATTERN}:[^\W\d]\w*", path):
            raise ValueError(f"--baseline should look like module:function, not {path!r}")
        self._label = f"--baseline {path}"
        self._masked_actions = 0
        module, _, name = path.partition(":")
        with blaming(self._label):
            self._function: Callable[[Any], Any] = getattr(importlib.import_module(module), name)
        if not callable(self._function) or isinstance(self._function, type):
            raise ValueError(f"{self._label} should be a function from an observation to an action")

    def behaviour(self, space: spaces.Space, actions: ActionSpace) -> Behaviour:
        def act(time_step: TimeStep) -> Any:
            with blaming(self._label):  # a copy, since the environment may still use its own
                given = self._function(copy.deepcopy(time_step.raw_observation))
            try:
                if space.contains(action := _in_form_of(space, given)):
                    self._masked_actions += not actions.allows(action, time_step.mask)
                    return action
            except (TypeError, ValueError):
                pass
            raise ValueError(
                f"{self._label} returned {reprlib.repr(given)}, which is not an action of {space}"
            )

        return lambda _: act

    def warnings(self) -> Iterator[str]:
        if count := self._masked_actions:
            yield f"{self._label} took {count:,} masked action(s), which the policy may not take."


def _in_form_of(space: spaces.Space, action: Any) -> Any:
    """Gives plain numbers and lists the space's dtype and shape, if that changes no choice."""
    if isinstance(space, spaces.Dict):
        if not isinstance(action, Mapping) or set(action) != set(space.spaces):
            raise ValueError
        return {key: _in_form_of(part, action[key]) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_in_form_of(*pair) for pair in zip(space.spaces, action, strict=True))
    given = np.asarray(action).reshape(space.shape or ())
    if given.dtype.kind not in "biuf" or not np.isfinite(given).all():
        raise ValueError
    cast = given.astype(space.dtype)
    if cast.dtype.kind != "f" and (cast != given).any():
        raise ValueError
    return int(cast) if isinstance(space, spaces.Discrete) else cast
