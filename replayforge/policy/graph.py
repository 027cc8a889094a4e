"""The acting graph: a model for one batch size, which takes its weights as inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from replayforge.policy.engines import LiteRt, TensorFlowProcess, needs_tensorflow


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

    def __init__(self, model: bytes, with_values: bool = False) -> None:
        self._outputs = PolicyOutput._fields if with_values else ("action", "state")
        self._engine = TensorFlowProcess(model) if needs_tensorflow(model) else LiteRt(model)
        zeros = self._engine.zero_inputs
        self._shapes = {name: array.shape for name, array in zeros.items()}
        self._dtypes = {name: array.dtype for name, array in zeros.items()}
        self.state_size = self._shapes["state"][1] if "state" in self._shapes else 0
        self.needs_reward = "previous_reward" in self._shapes
        self._engine.feed(zeros)  # zeros mean no exploration, until `explore` replaces them

    def load_weights(self, weights: bytes) -> None:
        """Weights may come in less precision than the graph takes."""
        arrays, dtypes = safetensors.numpy.load(weights), self._dtypes
        taken = ((name, array) for name, array in arrays.items() if name in dtypes)
        self._engine.feed({k: x.astype(dtypes[k], copy=False) for k, x in taken})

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
