"""The acting graph: a LiteRT model for one batch size, which takes its weights as inputs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from ai_edge_litert.interpreter import Interpreter

SIGNATURE = "serving_default"


class Decision(NamedTuple):
    action: np.ndarray  # [B] indices, or [B, d] in [-1, 1]
    state: np.ndarray  # [B, S]
    values: np.ndarray | None  # [B, A], for an agent that values each action
    state_value: np.ndarray | None  # [B]


def observation_input(index: int) -> str:
    return f"observation_{index}"


class ActingGraph:
    """Inputs that an agent has no use for are absent from its graph, and ignored here."""

    def __init__(self, model: bytes) -> None:
        self._interpreter = interpreter = Interpreter(model_content=model, num_threads=1)
        signature = interpreter.get_signature_runner(SIGNATURE)
        inputs, outputs = signature.get_input_details(), signature.get_output_details()
        del signature  # LiteRT refuses to run while a runner holds references into it
        self._inputs = {name: detail["index"] for name, detail in inputs.items()}
        self._outputs = {name: detail["index"] for name, detail in outputs.items()}
        self._shapes = {name: detail["shape"].tolist() for name, detail in inputs.items()}
        interpreter.allocate_tensors()
        # Zeros mean no exploration, and stay until `explore` replaces them.
        self._feed({name: np.zeros(self._shapes[name], d["dtype"]) for name, d in inputs.items()})

    @property
    def state_size(self) -> int:
        return self._shapes["state"][1] if "state" in self._shapes else 0

    @property
    def needs_reward(self) -> bool:
        return "previous_reward" in self._inputs

    def load_weights(self, weights: bytes) -> None:
        for name, value in safetensors.numpy.load(weights).items():
            self._interpreter.set_tensor(self._inputs[name], value)

    def explore(
        self, rng: np.random.Generator, env_steps: int, ranks: np.ndarray, episode_draws: np.ndarray
    ) -> None:
        """Draws noise for the next call. `ranks` places each row among all envs, in [0, 1]."""
        exploration = np.empty((len(ranks), 4), np.float32)
        exploration[:, :2] = 1, env_steps
        exploration[:, 2], exploration[:, 3] = ranks, episode_draws
        noise = {"exploration": exploration}
        if "normal" in self._inputs:
            noise["normal"] = rng.standard_normal(self._shapes["normal"], np.float32)
        if "uniform" in self._inputs:
            noise["uniform"] = rng.random(self._shapes["uniform"], np.float32)
        self._feed(noise)

    def __call__(
        self,
        frames: Sequence[np.ndarray],  # per leaf, [B, frame_stack, ...], oldest first
        mask: np.ndarray,  # [B, A]
        previous_reward: np.ndarray,  # [B]
        state: np.ndarray,  # [B, S], zeros at an episode's start
    ) -> Decision:
        self._feed({observation_input(index): leaf for index, leaf in enumerate(frames)})
        self._feed({"action_mask": mask, "previous_reward": previous_reward, "state": state})
        self._interpreter.invoke()
        out = {name: self._interpreter.get_tensor(index) for name, index in self._outputs.items()}
        return Decision(
            out["action"], out.get("state", state), out.get("values"), out.get("state_value")
        )

    def _feed(self, values: Mapping[str, np.ndarray]) -> None:
        for name, value in values.items():
            if name in self._inputs:
                self._interpreter.set_tensor(self._inputs[name], value)
