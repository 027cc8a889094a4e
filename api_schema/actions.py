"""Action spaces: one class for each kind, which holds all that depends on the kind.

An action has two forms. The environment's form is what `env.step` takes. The encoded form is what
networks output and replay stores: an index from 0, or a flat vector in [-1, 1].

Methods import NumPy when they are called, so that the client starts without it.
"""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, Field

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.random import Generator

ActionKind = Literal["discrete", "continuous"]
_BOUND_TOLERANCE = 1e-6  # relative: float32 and float64 round a bound differently


class ActionSpace(BaseModel):
    """The fields of a subclass are stored in run records and policy manifests."""

    maskable: ClassVar[bool]  # whether an action mask, of `size` booleans, applies
    encoded_dtype: ClassVar[str]

    @property
    @abstractmethod
    def size(self) -> int:
        """The width of a network's head and of a mask: the number of choices or of dimensions."""

    @property
    @abstractmethod
    def encoded_shape(self) -> tuple[int, ...]:
        """The shape of one encoded action, as in replay's `action` column."""

    @property
    @abstractmethod
    def env_shape(self) -> tuple[int, ...]:
        """The shape of one action in the environment's form."""

    @abstractmethod
    def sample(self, rng: "Generator", count: int, masks: "ndarray | None") -> "ndarray":
        """A batch of encoded actions, uniform over the legal ones."""

    @abstractmethod
    def encode(self, env_actions: "ndarray") -> "ndarray":
        """Encodes a batch. Amounts are clipped, and an unknown choice raises `ValueError`."""

    @abstractmethod
    def rescale(self, actions: Any, xp: Any) -> Any:
        """An encoded batch in the environment's units and shape. `xp` is `numpy` or `keras.ops`."""

    @abstractmethod
    def decode(self, actions: "ndarray") -> list[Any]:
        """An encoded batch as a list of arguments for `env.step`."""

    @abstractmethod
    def add_noise(
        self, env_action: Any, mask: "ndarray | None", rng: "Generator", noise: float
    ) -> Any:
        """A noisy version of one action, in the environment's form."""

    @abstractmethod
    def to_json(self, env_action: Any) -> Any:
        """One decoded action as plain numbers and lists."""

    def is_legal(self, actions: "ndarray", masks: "ndarray") -> "ndarray":
        """Whether each encoded action is allowed by its mask. Only for a `maskable` space."""
        raise NotImplementedError

    def count_clipped(self, env_actions: "ndarray") -> int:
        """How many actions of a batch `encode` would clip by more than a rounding error."""
        return 0

    @property
    def exceeds_unit_range(self) -> bool:
        """Whether the space has amounts that can lie outside [-1, 1]."""
        return False

    def sample_env_action(self, rng: "Generator", mask: "ndarray | None") -> Any:
        return self.decode(self.sample(rng, 1, mask))[0]


class DiscreteActions(ActionSpace):
    kind: Literal["discrete"] = "discrete"
    count: int
    start: int = 0

    maskable = True
    encoded_dtype = "int32"

    @property
    def size(self) -> int:
        return self.count

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def env_shape(self) -> tuple[int, ...]:
        return ()

    def sample(self, rng: "Generator", count: int, masks: "ndarray | None") -> "ndarray":
        scores = rng.random((count, self.count), "float32")
        if masks is not None:
            scores[~masks.reshape(scores.shape)] = -1
        return scores.argmax(axis=1).astype(self.encoded_dtype)

    def encode(self, env_actions: "ndarray") -> "ndarray":
        indices = env_actions - self.start
        if (outside := (indices < 0) | (indices >= self.count)).any():
            raise ValueError(
                f"holds {env_actions[outside][0]}, but the environment's go from {self.start} to "
                f"{self.start + self.count - 1}"
            )
        return indices.astype(self.encoded_dtype)

    def rescale(self, actions: Any, xp: Any) -> Any:
        return actions + self.start

    def decode(self, actions: "ndarray") -> list[Any]:
        return (actions + self.start if self.start else actions).tolist()

    def add_noise(
        self, env_action: Any, mask: "ndarray | None", rng: "Generator", noise: float
    ) -> Any:
        """`noise` is the probability of a random legal action."""
        if noise > 1:
            raise ValueError(
                f"with discrete actions, noise is the chance of a random action, so not {noise:g}"
            )
        random_action = self.sample_env_action(rng, mask)
        return random_action if rng.random() < noise else env_action

    def to_json(self, env_action: Any) -> Any:
        return env_action

    def is_legal(self, actions: "ndarray", masks: "ndarray") -> "ndarray":
        return masks[range(len(actions)), actions]


class ContinuousActions(ActionSpace):
    kind: Literal["continuous"] = "continuous"
    shape: list[int]
    dtype: str
    low: list[float] = Field(description="Flattened, like `high`.")
    high: list[float]

    maskable = False
    encoded_dtype = "float32"

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return (self.size,)

    @property
    def env_shape(self) -> tuple[int, ...]:
        return tuple(self.shape)

    def sample(self, rng: "Generator", count: int, masks: "ndarray | None") -> "ndarray":
        return 2 * rng.random((count, self.size), "float32") - 1

    def encode(self, env_actions: "ndarray") -> "ndarray":
        low, high = self._bounds()
        span = high - low + (high == low)  # a dimension with one possible value is encoded as 0
        encoded = (2 * env_actions.clip(low, high) - (low + high)) / span
        return encoded.reshape(-1, self.size).astype(self.encoded_dtype)

    def rescale(self, actions: Any, xp: Any) -> Any:
        low, high = xp.array(self.low), xp.array(self.high)
        scaled = xp.clip(low + (actions + 1) / 2 * (high - low), low, high)
        return xp.reshape(scaled, (-1, *self.shape))

    def decode(self, actions: "ndarray") -> list[Any]:
        import numpy as np

        return list(self.rescale(actions, np).astype(self.dtype))

    def add_noise(
        self, env_action: Any, mask: "ndarray | None", rng: "Generator", noise: float
    ) -> Any:
        """`noise` is a Gaussian's standard deviation, as a fraction of half the range."""
        import numpy as np

        low, high = self._bounds()
        moved = env_action + rng.normal(0, noise, self.shape) * (high - low) / 2
        return np.asarray(moved.clip(low, high), self.dtype)

    def to_json(self, env_action: Any) -> Any:
        return env_action.tolist()

    def count_clipped(self, env_actions: "ndarray") -> int:
        low, high = self._bounds()
        tolerance = _BOUND_TOLERANCE * abs(high).clip(min=abs(low))
        is_outside = abs(env_actions - env_actions.clip(low, high)) > tolerance
        return int(is_outside.reshape(-1, self.size).any(axis=1).sum())

    @property
    def exceeds_unit_range(self) -> bool:
        return min(self.low) < -1 or max(self.high) > 1

    def _bounds(self) -> tuple["ndarray", "ndarray"]:
        import numpy as np

        return np.reshape(self.low, self.shape), np.reshape(self.high, self.shape)


AnyActionSpace = Annotated[DiscreteActions | ContinuousActions, Field(discriminator="kind")]
