"""What the probe learns about an environment, in a form that needs no Gymnasium to read."""

import math
from operator import not_
from typing import Literal

from pydantic import BaseModel, Field

from replayforge.api_schema.actions import AnyActionSpace

MASK_KEY = "action_mask"
MASK_NAMES = (MASK_KEY, "action_masks")  # the names that environments give a mask
ACHIEVED_GOAL, DESIRED_GOAL = "achieved_goal", "desired_goal"


class ObservationLeaf(BaseModel):
    """One array of a possibly nested observation."""

    path: list[str | int] = Field(description="Dict keys and Tuple indices that lead to the array.")
    kind: Literal["vector", "image", "categorical"]
    shape: list[int]
    dtype: Literal["float32", "uint8", "int32"] = Field(description="The dtype in replay.")
    sizes: list[int] = Field([], description="Categorical: how many values each element takes.")
    starts: list[int] = Field([], description="Categorical: each element's lowest value.")
    channels_first: bool = Field(False, description="Image: the channel axis comes first.")
    scale: float = Field(1.0, description="The factor that brings bytes and pixels into [0, 1].")
    labels: list[str] = Field([], description="Categorical: each value's text.", exclude_if=not_)

    @property
    def name(self) -> str:
        return ".".join(["observation", *map(str, self.path)])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def side_axes(self) -> tuple[int, int]:
        """An image's height and width, counted from its last axis."""
        return (-2, -1) if self.channels_first or len(self.shape) == 2 else (-3, -2)


class RewardRange(BaseModel):
    """Clipped rewards in a short random run. A field is 0 if the run had no such reward."""

    lowest: float = Field(description="The lowest reward on a step that did not terminate.")
    highest: float
    mean_loss: float = Field(description="The mean of min(reward, 0) over non-terminal steps.")
    mean_gain: float
    lowest_terminal: float
    highest_terminal: float
    are_dense: bool = Field(False, description="No one reward is that of most steps.")


class EnvironmentSpec(BaseModel):
    """The spaces and rewards of the environment, with its wrappers applied."""

    observations: list[ObservationLeaf]
    actions: AnyActionSpace
    columns: list[str] = Field(
        [],
        description="Of a declared space: the observation's names or keys. It may be given as a "
        "mapping of these, or as a list in this order.",
        exclude_if=not_,
    )
    action_labels: dict[str, list[str]] = Field(
        {},
        description="The text of each option, by a choice's name such as `action.gear`.",
        exclude_if=not_,
    )
    mask_source: Literal["info", "observation", "method", "optional"] | None = Field(
        None,
        description="Where the action mask comes from, if the agent uses one. `optional`: any "
        "step from outside may have one.",
    )
    mask_name: str = Field(MASK_KEY, description="The key or method that gives the mask.")
    frame_stack: int = 1
    action_repeat: int = Field(1, description="For how many steps each action is held.")
    rewards: RewardRange

    @property
    def observation_bytes(self) -> int:
        """Of one observation, as replay stores it."""
        return sum(leaf.size * (1 if leaf.dtype == "uint8" else 4) for leaf in self.observations)

    @property
    def labels(self) -> dict[str, list[str]]:
        """By the name of each observed category and each choice that has them."""
        return {x.name: x.labels for x in self.observations if x.labels} | self.action_labels

    @property
    def requires_mask(self) -> bool:
        return self.mask_source not in (None, "optional")

    def leaves_in(self, key: str) -> list[int]:
        """The indices of the leaves below a key of a Dict observation."""
        return [index for index, leaf in enumerate(self.observations) if leaf.path[:1] == [key]]

    @property
    def has_goals(self) -> bool:
        """Whether the observation has an achieved and a desired goal of the same space."""
        achieved, desired = (
            [
                (leaf.path[1:], leaf.kind, leaf.shape, leaf.sizes, leaf.starts)
                for leaf in map(self.observations.__getitem__, self.leaves_in(key))
            ]
            for key in (ACHIEVED_GOAL, DESIRED_GOAL)
        )
        return bool(achieved) and achieved == desired
