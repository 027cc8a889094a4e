"""Notices a MultiBinary mask whose 1 was meant as "allowed", though it means "must be on"."""

import numpy as np

from replayforge.api_schema.actions import ActionSpace
from replayforge.api_schema.actions.structure import dotted
from replayforge.workers.runtime.errors import EnvironmentMismatch

_ENOUGH_MASKS = 50


class SwitchWatch:
    """Such a mask would fix every switch on every step, and leave the agent nothing to decide."""

    def __init__(self, actions: ActionSpace) -> None:
        self._never_free: dict[str, slice] = {}  # each MultiBinary's place in a mask
        self._forced_on: set[str] = set()
        self._masks = start = 0
        for path, array in actions.arrays.items():
            if array.type == "multi_binary":
                self._never_free[dotted("action", path)] = slice(start, start + array.mask_size)
            start += array.mask_size

    def add(self, mask: np.ndarray | None) -> None:
        if mask is None:
            return
        self._masks += 1
        for name, place in list(self._never_free.items()):
            may_be_off, may_be_on = mask[place].reshape(-1, 2).T
            if (may_be_off & may_be_on).any():
                del self._never_free[name]
            elif may_be_on.any():
                self._forced_on.add(name)

    def check(self) -> None:
        suspects = self._forced_on & self._never_free.keys()
        if suspects and self._masks >= _ENOUGH_MASKS:
            raise EnvironmentMismatch(
                f"in {self._masks:,} steps, the mask never left {min(suspects)} a choice. In a "
                "MultiBinary's mask, 0 means off, 1 means on, and 2 means either; if your 1 means "
                "allowed, give 2 in its place"
            )
