"""An exported policy, acting one observation at a time."""

import base64
import math
import os
import threading
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from replayforge.api_schema.environment import MASK_KEY, EnvironmentSpec
from replayforge.policy import archive, codec
from replayforge.policy.acting_state import Memory
from replayforge.policy.codec import InputError
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.artifacts import MANIFEST, Manifest, unpack


class Answer(NamedTuple):
    action: Any  # an int, or an array of the action space's shape
    state: str
    values: list[float | None] | None  # None for a masked action
    state_value: float | None


class Policy:
    """Acts without exploration. It holds no episode's state, so threads can share one."""

    def __init__(self, content: bytes) -> None:
        try:
            files = unpack(content)
            version = Manifest.model_validate_json(files[MANIFEST]).format_version
            if version > archive.FORMAT_VERSION:
                raise ValueError(f"this policy has format {version}; upgrade Replayforge to use it")
            model, weights = archive.graph_in(files), files[archive.WEIGHTS]
        except (zipfile.BadZipFile, KeyError) as error:
            raise ValueError(
                f"not a whole Replayforge policy zip ({error}); export it again"
            ) from error
        self._environment = archive.PolicyManifest.model_validate_json(files[MANIFEST]).environment
        self._graph = ActingGraph(model)
        self._graph.load_weights(weights)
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
        answer = answer_for(self, observation, state, action_mask, reward)
        return answer.action, answer.state


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Opens a zip from `replayforge export` or `GET /v1/experiments/{id}/policy`."""
    try:
        return Policy(Path(path).expanduser().read_bytes())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def environment_of(policy: Policy) -> EnvironmentSpec:
    return policy._environment


def answer_for(
    policy: Policy, observation: Any, state: str | None, action_mask: Any, reward: float | None
) -> Answer:
    """`Policy.act`, with the values that `/act` adds."""
    environment, graph = policy._environment, policy._graph
    leaves = codec.encode_observation(environment, observation)
    if action_mask is not None and not environment.actions.maskable:
        raise InputError(MASK_KEY, "means nothing to a policy with continuous actions")
    mask = codec.encode_mask(environment, observation, action_mask)
    if mask is None and environment.mask_source:
        raise InputError(MASK_KEY, "is required, since this policy was trained with masks")
    if mask is not None and not mask.any():
        raise InputError(MASK_KEY, "allows no action")

    memory = Memory(environment, 1, graph.state_size)
    if state is None:
        memory.begin(0, leaves, mask)
    else:
        if reward is None and graph.needs_reward:
            raise InputError("reward", "is required after an episode's first step")
        _restore(memory, state)
        memory.advance(0, leaves, mask, codec.encode_reward(0 if reward is None else reward))
    with policy._lock:
        decision = memory.decide(graph)
    if not all(np.isfinite(output).all() for output in decision if output is not None):
        raise InputError("observation", "is so large that the network overflows")
    memory.state = decision.state

    values = None
    if decision.values is not None:
        pairs = zip(decision.values[0].tolist(), memory.mask[0], strict=True)
        values = [value if legal else None for value, legal in pairs]
    return Answer(
        action=environment.actions.decode(decision.action)[0],
        state=base64.b64encode(b"".join(part.tobytes() for part in _carried(memory))).decode(),
        values=values,
        state_value=None if decision.state_value is None else float(decision.state_value[0]),
    )


def _carried(memory: Memory) -> list[np.ndarray]:
    """Views of what the next step needs: all but the oldest frame, and the graph's state."""
    return [*(stack[0, 1:] for stack in memory.frames), memory.state[0]]


def _restore(memory: Memory, state: str) -> None:
    foreign = InputError("state", "did not come from this policy")
    parts = _carried(memory)
    size = sum(part.nbytes for part in parts)
    try:
        if len(state) > 4 * math.ceil(size / 3):
            raise foreign
        content = base64.b64decode(state, validate=True)
    except (ValueError, TypeError):
        raise foreign from None
    if len(content) != size:
        raise foreign
    offset = 0
    for part in parts:
        part[...] = np.frombuffer(content, part.dtype, part.size, offset).reshape(part.shape)
        offset += part.nbytes
        if not np.isfinite(part).all():
            raise foreign
