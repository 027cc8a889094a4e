"""Agreement among the learner's processes. Each must call these methods in the same order."""

from typing import NamedTuple

import numpy as np

from replayforge.workers.learner.devices import Devices


class ReplicaVote(NamedTuple):
    """What one replica could do next. All act on the minimum of each field, since a replica that
    trained alone would hang in its all-reduce."""

    updates: int = 0
    env_steps: int = 0
    queued_windows: int = 0
    oldest_row: int = 0
    has_items: bool = False  # whether it can sample now
    may_get_items: bool = True  # whether it can sample now or later
    is_done: bool = False
    may_continue: bool = True  # false if it was interrupted, or has no controller


class ReplicaSync:
    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self.agreed = ReplicaVote()  # the outcome of the latest vote
        self.reward_unit = 0.0  # the largest that a replica proposed in that vote

    def vote(
        self, vote: ReplicaVote, min_probabilities: np.ndarray, reward_unit: float = 0.0
    ) -> np.ndarray:
        """Sets `agreed` and `reward_unit`, and returns the least of all `min_probabilities`."""
        least = self._devices.gather(np.r_[vote, min_probabilities, -reward_unit]).min(axis=0)
        self.reward_unit = -float(least[-1])
        self.agreed = ReplicaVote(*least[: len(vote)].astype(int).tolist())
        return least[len(vote) : -1]

    def all_equal(self, value: float) -> bool:
        return not np.ptp(self._devices.gather(np.array([value])))

    def barrier(self) -> None:
        self._devices.gather(np.zeros(1))
