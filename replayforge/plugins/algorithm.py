"""The public base class of plug-in algorithms. Importing it loads TensorFlow.

Later versions may add fields to the tuples, so read them by name.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import keras
import tensorflow as tf
from pydantic import BaseModel


class Noise(Protocol):
    """An algorithm's only randomness. It is all zeros when a policy is evaluated or served."""

    def normal(self, size: int) -> tf.Tensor:
        """`[N, size]`, fresh at each call."""

    def uniform(self, size: int) -> tf.Tensor:
        """`[N, size]`, in [0, 1)."""


class Batch(NamedTuple):
    """N steps, flat whether or not the network is recurrent. "Next" is `n_step` steps on."""

    features: tf.Tensor  # [N, F], from the encoder and the recurrent core
    next_features: tf.Tensor
    next_target_features: tf.Tensor  # from their target copies
    action: tf.Tensor  # [N] int32; or [N, d], continuous and scaled to [-1, 1]
    reward: tf.Tensor  # [N]: the discounted sum until then, clipped and scaled
    discount: tf.Tensor  # [N]: the weight of the next value; 0 after termination
    mask: tf.Tensor | None  # [N, A]: the legal actions, at least one; None if continuous
    next_mask: tf.Tensor | None
    env_steps: tf.Tensor  # float32 scalars, for schedules
    updates: tf.Tensor
    noise: Noise


class Loss(NamedTuple):
    """Unreduced. The learner masks, weights and averages the steps."""

    steps: tf.Tensor  # [N]
    errors: tf.Tensor | None = None  # [N]; their sizes become priorities
    metrics: Mapping[str, tf.Tensor] = {}  # each [N]; their means become curves
    features: tf.Tensor | None = None  # with `values`, the first objective's `AuxiliaryBatch`
    values: tf.Tensor | None = None


class Objective(NamedTuple):
    name: str  # of its curve
    loss: Callable[[Batch], Loss]
    trains: Sequence[str]  # networks


class Step(NamedTuple):
    """What a policy knows in each of N environments."""

    features: tf.Tensor  # [N, F]
    mask: tf.Tensor | None  # [N, A]: the legal actions; None if continuous
    is_exploring: tf.Tensor  # [N]: false when the policy is evaluated or served
    env_steps: tf.Tensor  # [N] float32; 0 unless it is exploring
    noise: Noise


class Choice(NamedTuple):
    action: tf.Tensor  # [N] int32, or [N, d] in [-1, 1]
    values: tf.Tensor | None = None  # [N, A], in scaled reward
    state_value: tf.Tensor | None = None  # [N]


class Algorithm(ABC):
    """Networks on top of the features, their losses, and a way to act. Replayforge makes the
    instance, and sets the attributes below before it calls any method."""

    class Options(BaseModel):
        """Replace it by a pydantic model of what `agent.options` may hold."""

    action_kinds: ClassVar[tuple[Literal["discrete", "continuous"], ...]] = ("discrete",)

    options: Any  # an instance of `Options`
    action_kind: Literal["discrete", "continuous"]
    action_size: int  # A, or d
    hidden: list[int]  # the spec's `network.hidden`
    networks: Mapping[str, keras.Layer]
    targets: Mapping[str, keras.Layer]  # copies, which follow by `tau` if a loss calls them

    @abstractmethod
    def make_networks(self) -> Mapping[str, keras.Layer]:
        """New layers, by name. It is called twice: for `networks`, and for `targets`."""

    @abstractmethod
    def objectives(self) -> Sequence[Objective]:
        """Each update runs them in order. The first also trains the encoder and the core."""

    @abstractmethod
    def act(self, step: Step) -> Choice:
        """It is traced once, and then runs in the actors and in the exported policy."""
