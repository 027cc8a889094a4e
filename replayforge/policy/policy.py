"""An exported policy, acting one observation at a time."""

import base64
import math
import os
import threading
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.policy import archive, codec
from replayforge.policy.acting_state import ActingState
from replayforge.policy.codec import InputError
from replayforge.policy.graph import ActingGraph, PolicyOutput
from replayforge.policy.masks import MaskEncoder
from replayforge.protocol.artifacts import MANIFEST, Manifest, unpack


class ActResult(NamedTuple):
    action: Any  # as `env.step` takes it
    state: str
    values: list[float | None] | None  # for each option of each choice; None where masked
    state_value: float | None


class Policy:
    """Acts without exploration. A policy holds no episode's state, so threads can share it."""

    def __init__(self, content: bytes) -> None:
        _, self._environment, self._graph = open_policy_zip(content)
        self._encode = codec.observation_encoder(self._environment)
        self._masks = MaskEncoder(self._environment)
        self._lock = threading.Lock()

    def act(
        self,
        observation: Any,
        state: str | None = None,
        action_mask: Any = None,
        reward: float | None = None,
    ) -> tuple[Any, str]:
        """Returns the action, and the state to pass with the episode's next observation.

        `state` is None at an episode's start. `reward` is the one that came with `observation`,
        and is needed only if the network was trained with `sees_reward`.
        """
        result = act_with_values(self, observation, state, action_mask, reward)
        return result.action, result.state


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Opens a zip from `replayforge export` or `GET /v1/experiments/{id}/policy`."""
    try:
        return Policy(Path(path).expanduser().read_bytes())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def open_policy_zip(content: bytes) -> tuple[dict[str, bytes], EnvironmentSpec, ActingGraph]:
    """The zip's files, its environment, and its graph with the weights loaded."""
    try:
        files = unpack(content)
        version = Manifest.model_validate_json(files[MANIFEST]).format_version
        if version > archive.FORMAT_VERSION:
            raise ValueError(f"this policy has format {version}; upgrade Replayforge to use it")
        model, weights = archive.graph_in(files), files[archive.WEIGHTS]
    except (zipfile.BadZipFile, KeyError) as error:
        message = f"not a whole Replayforge policy zip ({error}); export it again"
        raise ValueError(message) from error
    environment = archive.PolicyManifest.model_validate_json(files[MANIFEST]).environment
    graph = ActingGraph(model, with_values=True)
    graph.load_weights(weights)
    return files, environment, graph


def environment_of(policy: Policy) -> EnvironmentSpec:
    return policy._environment


def act_with_values(
    policy: Policy, observation: Any, state: str | None, action_mask: Any, reward: float | None
) -> ActResult:
    """`Policy.act`, with the values that `/act` adds."""
    environment, graph = policy._environment, policy._graph
    frames = policy._encode(observation)
    mask = policy._masks.encode_for_acting(observation, action_mask)

    acting = ActingState(environment, 1, graph.state_size)
    acting.reset(0, frames, mask)
    if state is not None:
        if reward is None and graph.needs_reward:
            raise InputError("reward", "is required after an episode's first step")
        earlier_frames, acting.state[0] = _decode_state(environment, state, graph.state_size)
        acting.frames[0] = [old + new for old, new in zip(earlier_frames, frames, strict=True)]
        acting.reward[0] = codec.encode_reward(0 if reward is None else reward)
    with policy._lock:
        output = acting.run(graph)
    require_finite(output)

    values = None
    if output.values is not None:
        pairs = zip(output.values[0].tolist(), acting.mask[0], strict=True)
        values = [value if legal else None for value, legal in pairs]
    kept = [stack[len(frame) :] for stack, frame in zip(acting.frames[0], frames, strict=True)]
    return ActResult(
        action=codec.with_labels(environment, environment.actions.decode(output.action)[0]),
        state=base64.b64encode(b"".join([*kept, output.state[0].tobytes()])).decode(),
        values=values,
        state_value=None if output.state_value is None else float(output.state_value[0]),
    )


def require_finite(output: PolicyOutput) -> None:
    if not all(np.isfinite(array).all() for array in output if array is not None):
        raise InputError("observation", "is so large that the network overflows")


def _decode_state(
    environment: EnvironmentSpec, state: str, state_size: int
) -> tuple[list[bytes], np.ndarray]:
    """The state is Base64 of each leaf's frames but the oldest, and then of the graph's state."""
    invalid = InputError("state", "did not come from this policy")
    kept = environment.frame_stack - 1
    layout = [(np.dtype(leaf.dtype), kept * leaf.size) for leaf in environment.observations]
    layout.append((np.dtype(np.float32), state_size))
    size = sum(dtype.itemsize * count for dtype, count in layout)
    try:
        if len(state) > 4 * math.ceil(size / 3):
            raise invalid
        content = base64.b64decode(state, validate=True)
    except (ValueError, TypeError):
        raise invalid from None
    if len(content) != size:
        raise invalid
    parts, offset = [], 0
    for dtype, count in layout:
        parts.append(np.frombuffer(content, dtype, count, offset))
        offset += parts[-1].nbytes
    if not all(np.isfinite(part).all() for part in parts):
        raise invalid
    return [part.tobytes() for part in parts[:-1]], parts[-1]
