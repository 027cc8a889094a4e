"""A checkpoint's format, and restoring a learner's variables from one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import keras
import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from replayforge.api_schema.sections import InitialWeightsSpec
from replayforge.protocol.artifacts import (
    MANIFEST,
    VARIABLES,
    Artifacts,
    Manifest,
    pack,
)
from replayforge.protocol.messages import Counters
from replayforge.workers.algorithms.agent import NORMALIZER
from replayforge.workers.learner.replay_files import Segment
from replayforge.workers.replay.queue import BEFORE_ALL, Place
from replayforge.workers.runtime.errors import CheckpointMismatch, Diverged
from replayforge.workers.runtime.initial_weights import read_initial_weights

FORMAT_VERSION = 1
_REPLAY = "replay.json"
_PRIORITIES = "priorities/"
_FIRST_LOG_STD = -2.0  # of a policy that had none: about as much noise as TD3 explores with

Variables = Mapping[str, keras.Variable]
Values = Mapping[str, np.ndarray]


class ReplayState(BaseModel):
    """What a replay buffer needs, beside its rows and priorities, to sample just as before."""

    segments: list[Segment] = []
    slots: int = 0  # the size of the ring
    largest_weight: float = 1.0
    queue_cursor: Place = BEFORE_ALL
    truncated_at: int = 0  # the row at which the end of a run last cut open episodes short


@dataclass(frozen=True)
class Checkpoint:
    position: Counters = field(default_factory=Counters)
    values: Values = field(default_factory=dict)
    replay: ReplayState = field(default_factory=ReplayState)
    priorities: Mapping[str, bytes] = field(default_factory=dict)  # by page

    @classmethod
    def read(cls, artifacts: Artifacts, name: str) -> "Checkpoint":
        return cls.decode(artifacts.files(name), name)

    @classmethod
    def decode(cls, files: Mapping[str, bytes], name: str) -> "Checkpoint":
        manifest = Manifest.model_validate_json(files[MANIFEST])
        if manifest.format_version > FORMAT_VERSION:
            raise CheckpointMismatch(f"{name} was written by a later version of Replayforge")
        return cls(
            manifest.position,
            safetensors.numpy.load(files[VARIABLES]),
            ReplayState.model_validate_json(files.get(_REPLAY, b"{}")),
            {k.removeprefix(_PRIORITIES): v for k, v in files.items() if k.startswith(_PRIORITIES)},
        )

    def encode(self) -> bytes:
        manifest = Manifest(format_version=FORMAT_VERSION, position=self.position)
        files = {
            MANIFEST: manifest.model_dump_json().encode(),
            VARIABLES: safetensors.numpy.save(dict(self.values)),
            _REPLAY: self.replay.model_dump_json().encode(),
        }
        return pack(files | {_PRIORITIES + name: page for name, page in self.priorities.items()})


def encode_without_replay(variables: Variables, position: Counters) -> bytes:
    """The checkpoint inside a snapshot. It becomes the best one if its policy scores best."""
    return Checkpoint(position, read_values(variables)).encode()


def read_values(variables: Variables) -> dict[str, np.ndarray]:
    """All weights leave the learner through this check, so NaN reaches no actor and no file."""
    values = {name: np.asarray(variable.numpy()) for name, variable in variables.items()}
    for name, value in values.items():
        if not np.isfinite(value).all():
            raise Diverged(f"weight {name} is no longer finite; try a lower agent.learning_rate")
    return values


def restore(artifacts: Artifacts, variables: Variables) -> Checkpoint | None:
    """Loads the newest undamaged checkpoint, if there is one."""
    if (name := artifacts.newest_checkpoint()) is None:
        return None
    checkpoint = Checkpoint.read(artifacts, name)
    _assign(variables, checkpoint.values, name)
    return checkpoint


def load_initial_weights(
    artifacts_url: str,
    source: InitialWeightsSpec,
    variables: Variables,
    own: Artifacts | None = None,
    amounts: int = 0,
) -> list[str]:
    """Loads the networks that another experiment's agent has too, and returns their names."""
    what = source.label
    values = Checkpoint.decode(read_initial_weights(artifacts_url, source, own).files, what).values
    ours, theirs = set(map(network_of, variables)), set(map(network_of, values))
    if NORMALIZER in ours ^ theirs:
        raise CheckpointMismatch(f"{what} differs in agent.network.normalize_observations")
    shared = ours & theirs
    if not any(x.trainable for name, x in variables.items() if network_of(name) in shared):
        raise CheckpointMismatch(
            f"{what} has none of this agent's networks ({', '.join(sorted(ours))}). Leave "
            "agent.type out, name one of the source's family, or leave initial_weights out"
        )
    values = {**values, **_fitted_policy(values, variables, amounts)}
    targets = {f"target_{name}" for name in shared} & (ours - theirs)
    values |= {f"target_{x}": values[x] for x in values if f"target_{network_of(x)}" in targets}
    shared |= targets
    _assign(
        {name: variable for name, variable in variables.items() if network_of(name) in shared},
        {name: value for name, value in values.items() if network_of(name) in shared},
        what,
    )
    return sorted(shared)


def _fitted_policy(values: Values, variables: Variables, amounts: int) -> dict[str, np.ndarray]:
    """A policy's last layer gains or loses the outputs for its log standard deviations."""
    fitted = {}
    for name, value in values.items():
        if network_of(name) != "policy" or name not in variables or not value.ndim:
            continue
        is_bias = value.ndim == 1
        added = np.full((*value.shape[:-1], amounts), _FIRST_LOG_STD * is_bias, value.dtype)
        for resized in (np.concatenate([value, added], axis=-1), value[..., :-amounts]):
            if resized.shape == tuple(variables[name].shape):
                fitted[name] = resized
    return fitted


def network_of(variable_name: str) -> str:
    return variable_name.partition("/")[0]


def _assign(variables: Variables, values: Values, what: str) -> None:
    stored = {name: value.shape for name, value in values.items()}
    wanted = {name: tuple(variable.shape) for name, variable in variables.items()}
    if unmatched := stored.items() ^ wanted.items():
        name, _ = min(unmatched)
        raise CheckpointMismatch(
            f"{what} does not fit the network: {name} is {stored.get(name, 'missing')} there, "
            f"and {wanted.get(name, 'missing')} here"
        )
    for name, variable in variables.items():
        variable.assign(values[name])
