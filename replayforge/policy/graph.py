"""The acting graph: a model for one batch size, which takes its weights as inputs."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import safetensors.numpy

from replayforge.policy.engines import Arrays, LiteRt, TensorFlowProcess, needs_tensorflow

if TYPE_CHECKING:
    from replayforge.policy.constant_weights import ConstantWeights

log = logging.getLogger(__name__)

WEIGHT_PREFIX = "weight_"  # of the names of the inputs that are weights
# From this size on, weights become constants: a few faster calls repay loading the model anew.
CONSTANT_WEIGHTS_BYTES = 4 * 2**20
_MANY_CALLS = 32  # with each set of weights; these repay it for weights this many times smaller


class PolicyOutput(NamedTuple):
    action: np.ndarray  # encoded: [B, *encoded_shape]
    state: np.ndarray  # [B, S]
    values: np.ndarray | None  # [B, mask_size], if asked for and the agent values each option
    state_value: np.ndarray | None  # [B]


def observation_input(index: int) -> str:
    """The name of an observation leaf, as a graph's input and as a replay column."""
    return f"observation_{index}"


class ActingGraph:
    """Inputs that an agent has no use for are absent from its graph, and ignored here."""

    def __init__(self, model: bytes, with_values: bool = False, calls_per_load: int = 1) -> None:
        """The caller expects to make `calls_per_load` calls with each set of weights."""
        self._outputs = PolicyOutput._fields if with_values else ("action", "state")
        self._engine = TensorFlowProcess(model) if needs_tensorflow(model) else LiteRt(model)
        zeros = self._engine.zero_inputs
        self._shapes = {name: array.shape for name, array in zeros.items()}
        self._dtypes = {name: array.dtype for name, array in zeros.items()}
        self.state_size = self._shapes["state"][1] if "state" in self._shapes else 0
        self.needs_reward = "previous_reward" in self._shapes
        self._engine.feed(zeros)  # zeros mean no exploration, until `explore` replaces them
        self._model, self._constants = model, _constant_weights(model, zeros, calls_per_load)

    def load_weights(self, weights: bytes) -> None:
        """Weights may come in less precision than the graph takes."""
        if self._constants is None:
            self._engine.feed(self._decode(weights))
            return
        del self._engine  # frees its two copies of the old weights
        model = self._constants.model(self._decode(weights))
        try:
            self._engine = LiteRt(model)
        except (RuntimeError, ValueError) as error:
            log.warning("LiteRT cannot take constant weights, so acting is slower: %s", error)
            self._engine, self._constants = LiteRt(self._model), None
        self._engine.feed(self._engine.zero_inputs)
        if self._constants is None:
            self.load_weights(weights)

    def explore(
        self, rng: np.random.Generator, env_steps: int, ranks: np.ndarray, episode_draws: np.ndarray
    ) -> None:
        """Draws noise for the next call. `ranks` places each row among all envs, in [0, 1]."""
        exploration = np.empty((len(ranks), 4), np.float32)  # the columns of `Exploration`
        exploration[:, 0], exploration[:, 1] = 1, env_steps
        exploration[:, 2], exploration[:, 3] = ranks, episode_draws
        noise = {"exploration": exploration}
        if "normal" in self._shapes:
            noise["normal"] = rng.standard_normal(self._shapes["normal"], np.float32)
        if "uniform" in self._shapes:
            noise["uniform"] = rng.random(self._shapes["uniform"], np.float32)
        self._engine.feed(noise)

    def __call__(
        self,
        frames: Sequence[np.ndarray],  # per leaf, [B, frame_stack, ...], oldest first
        mask: np.ndarray,  # [B, mask_size]
        previous_reward: Sequence[float] | np.ndarray,  # [B]
        state: np.ndarray,  # [B, S], zeros at an episode's start
    ) -> PolicyOutput:
        inputs = {"action_mask": mask, "state": state}
        for index, leaf in enumerate(frames):
            inputs[observation_input(index)] = leaf
        if self.needs_reward:
            inputs["previous_reward"] = np.array(previous_reward, np.float32)
        self._engine.feed(inputs)
        out = self._engine.run(self._outputs)
        return PolicyOutput(
            out["action"], out.get("state", state), out.get("values"), out.get("state_value")
        )

    def _decode(self, weights: bytes) -> Arrays:
        arrays, dtypes = safetensors.numpy.load(weights), self._dtypes
        return {k: x.astype(dtypes[k], copy=False) for k, x in arrays.items() if k in dtypes}


def _constant_weights(model: bytes, inputs: Arrays, calls: int) -> "ConstantWeights | None":
    weights = {name: x for name, x in inputs.items() if name.startswith(WEIGHT_PREFIX)}
    least_bytes = CONSTANT_WEIGHTS_BYTES / (_MANY_CALLS if calls >= _MANY_CALLS else 1)
    if needs_tensorflow(model) or sum(x.nbytes for x in weights.values()) < least_bytes:
        return None
    # Imported here, since LiteRT's schema takes memory that a small network's actor can save.
    from replayforge.policy.constant_weights import ConstantWeights

    return ConstantWeights(model, weights)
