"""The Q values that an actor sends with each step, for `replay.actor_priorities`."""

import numpy as np

from replayforge.api_schema.actions import ActionSpace
from replayforge.policy.graph import PolicyOutput


class StepValues:
    """Fills the column `VALUES` for a batch of environments."""

    def __init__(self, space: ActionSpace, batch_size: int) -> None:
        self.unknown = np.full((batch_size, 1 + len(space.choices)), np.nan, np.float32)
        rows = np.arange(batch_size)[:, None]
        self._first_options = rows * space.mask_size + np.cumsum([0, *space.choices[:-1]])

    def of(self, output: PolicyOutput) -> np.ndarray:
        assert output.values is not None and output.state_value is not None
        taken = self._first_options + output.action.reshape(self._first_options.shape)
        return np.concatenate([output.state_value[:, None], output.values.take(taken)], axis=1)
