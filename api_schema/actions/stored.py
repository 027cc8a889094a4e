"""The action spaces as run records and policy manifests store them.

A lone Discrete or float Box has a short form, and shortcuts for the actor's loop.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag

from replayforge.api_schema.actions.space import ActionKind, ActionSpace
from replayforge.api_schema.actions.structure import ActionArray, ActionPart

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.random import Generator


class DiscreteActions(ActionSpace):
    kind: Literal["discrete"] = "discrete"
    count: int
    start: int = 0

    @property
    def structure(self) -> ActionArray:
        low, high = self.start, self.start + self.count - 1
        # The SavedModel gives this dtype, and `decode` a Python int.
        return ActionArray(
            type="discrete", shape=[], dtype="int32", low=[low], high=[high], options=[self.count]
        )

    def sample(self, rng: "Generator", count: int, masks: "ndarray | None") -> "ndarray":
        scores = rng.random((count, self.count), "float32")
        if masks is not None:
            scores[~masks.reshape(scores.shape)] = -1
        return scores.argmax(axis=1).astype("int32")

    def decode(self, actions: "ndarray") -> list[Any]:
        return (actions + self.start if self.start else actions).tolist()

    def decode_batch(self, actions: "ndarray") -> Any:
        return actions.astype("int64") + self.start

    def blocked_choice(self, mask: "ndarray") -> str | None:
        return None if mask[mask.argmax()] else "action"  # several times faster than `any`


class ContinuousActions(ActionSpace):
    kind: Literal["continuous"] = "continuous"
    shape: list[int]
    dtype: str
    low: list[float] = Field(description="Flattened, like `high`.")
    high: list[float]

    @property
    def structure(self) -> ActionArray:
        low, high = self.low, self.high
        # The SavedModel gives this dtype, and `decode` the environment's.
        return ActionArray(
            type="box",
            shape=self.shape,
            dtype="float32",
            low=low,
            high=high,
            options=[0] * len(low),
        )

    def sample(self, rng: "Generator", count: int, masks: "ndarray | None") -> "ndarray":
        return 2 * rng.random((count, len(self.low)), "float32") - 1

    def decode(self, actions: "ndarray") -> list[Any]:
        return list(self.decode_batch(actions))

    def decode_batch(self, actions: "ndarray") -> Any:
        return self._elements.values(actions).reshape(-1, *self.shape).astype(self.dtype)


class StructuredActions(ActionSpace):
    root: ActionPart

    @classmethod
    def of(cls, root: ActionPart) -> Self:
        options = [count for _, array in root.arrays() for count in array.options]
        kind: ActionKind
        if all(options):
            kind = "discrete" if len(options) == 1 else "multi_discrete"
        else:
            kind = "mixed" if any(options) else "continuous"
        return cls(kind=kind, root=root)

    @property
    def structure(self) -> ActionPart:
        return self.root


def _form(space: ActionSpace | dict[str, Any]) -> str | None:
    fields = space if isinstance(space, dict) else getattr(space, "__dict__", {})
    return "structured" if "root" in fields else fields.get("kind")


AnyActionSpace = Annotated[
    Annotated[DiscreteActions, Tag("discrete")]
    | Annotated[ContinuousActions, Tag("continuous")]
    | Annotated[StructuredActions, Tag("structured")],
    Discriminator(_form),
]
