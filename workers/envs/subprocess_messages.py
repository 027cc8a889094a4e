"""What an actor and its environments' processes send each other, as JSON or raw arrays.

The actor sends a `Setup`, and then one encoded action after another. Each gets one reply.
"""

import json

import numpy as np
from pydantic import BaseModel

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.sections import EnvSpec
from replayforge.policy.codec import leaf_arrays
from replayforge.workers.envs.checked import CheckedEnv, TimeStep
from replayforge.workers.envs.vector import TimeSteps
from replayforge.workers.runtime.errors import (
    EnvironmentFault,
    EnvironmentMismatch,
    EnvironmentUnavailable,
    WorkerError,
)

ERRORS = (EnvironmentFault, EnvironmentMismatch, EnvironmentUnavailable)
_STEP, _ERROR = b"S", b"E"  # a reply's first byte


class Setup(BaseModel):
    env: EnvSpec
    environment: EnvironmentSpec
    index: int
    seed: int
    module_path: list[str]  # the actor's `sys.path`, which may end with the user's folder


class ReplyCodec:
    """A time step travels as one record of a structured array."""

    def __init__(self, environment: EnvironmentSpec) -> None:
        self._environment = environment
        self._mask_size = environment.actions.mask_size if environment.mask_source else 0
        self._leaves = {f"leaf_{i}": leaf for i, leaf in enumerate(environment.observations)}
        self._record = np.dtype(
            [
                ("position", np.int64),
                ("reward", np.float64),
                ("game_return", np.float64),
                ("terminated", bool),
                ("ended", bool),
                ("game_over", bool),
                ("mask", bool, (self._mask_size,)),
                *((name, leaf.dtype, tuple(leaf.shape)) for name, leaf in self._leaves.items()),
            ]
        )

    def encode(self, env: CheckedEnv, step: TimeStep) -> bytes:
        numbers = env.episode_steps, step.reward, env.episode_return
        flags = step.terminated, step.ended, step.ended and not env.game_goes_on
        mask = np.ones(self._mask_size, bool) if step.mask is None else step.mask
        leaves = leaf_arrays(self._environment, step.observation)
        return _STEP + np.array((*numbers, *flags, mask, *leaves), self._record).tobytes()

    def decode(self, replies: list[bytes]) -> TimeSteps:
        records = np.frombuffer(b"".join(reply[1:] for reply in replies), self._record)
        columns = {name: records[name].copy() for name in self._record.names or ()}
        mask, observation = columns.pop("mask"), [columns.pop(name) for name in self._leaves]
        return TimeSteps(observation=observation, mask=mask if self._mask_size else None, **columns)


def encode_error(error: WorkerError) -> bytes:
    return _ERROR + json.dumps([error.reason, str(error)]).encode()


def raise_if_error(reply: bytes) -> None:
    if reply.startswith(_ERROR):
        reason, message = json.loads(reply[1:])
        raise next(kind for kind in ERRORS if kind.reason == reason)(message)
