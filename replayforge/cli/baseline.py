"""The user's own rule, which `evaluate` plays beside a policy."""

import copy
import importlib
import re
import reprlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from replayforge.api_schema.actions import ActionSpace
from replayforge.api_schema.base import MODULE_PATTERN
from replayforge.workers.envs.checked import TimeStep
from replayforge.workers.evaluator.behaviours import Behaviour
from replayforge.workers.runtime.user_code import blaming

_TODAYS_CODE = "to score the rule and the environment as they are now, add --set code=FOLDER"


class Baseline:
    def __init__(self, path: str) -> None:
        if not re.fullmatch(rf"{MODULE_PATTERN}:[^\W\d]\w*", path):
            raise ValueError(f"--baseline should look like module:function, not {path!r}")
        self._label = f"--baseline {path}"
        self._masked_actions = 0
        self._is_from_snapshot = False
        module, _, name = path.partition(":")
        with blaming(self._label):
            self._module = importlib.import_module(module)
            self._function: Callable[[Any], Any] = getattr(self._module, name)
        if not callable(self._function) or isinstance(self._function, type):
            raise ValueError(f"{self._label} should be a function from an observation to an action")

    def require_current(self, snapshot: Path, folder: Path) -> None:
        """A run's snapshot hides the user's `folder`, where they may since have edited the rule."""
        file = Path(self._module.__file__ or "")
        if not file.is_relative_to(snapshot):
            return
        own = folder / file.relative_to(snapshot)
        self._is_from_snapshot = not own.is_file()
        if own.is_file() and own.read_bytes() != file.read_bytes():
            raise ValueError(
                f"{self._label}: {own} has changed since the run's snapshot; {_TODAYS_CODE}"
            )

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
        if self._is_from_snapshot:
            yield f"{self._label} is the version in the run's snapshot; {_TODAYS_CODE}."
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
