"""Saving and restoring the learner's variables."""

from collections.abc import Mapping

import keras
import numpy as np
import safetensors.numpy

from replayforge._exchange.artifacts import MANIFEST, Artifacts, Manifest, pack, unpack
from replayforge._exchange.messages import Tally
from replayforge._workers.errors import CheckpointMismatch, Diverged

FORMAT_VERSION = 1
KEPT = 2
_VARIABLES = "variables.safetensors"

Variables = Mapping[str, keras.Variable]


def read_values(variables: Variables) -> dict[str, np.ndarray]:
    """The only way out of the learner for weights, so NaN reaches no actor and no file."""
    values = {name: np.asarray(variable.numpy()) for name, variable in variables.items()}
    for name, value in values.items():
        if not np.isfinite(value).all():
            raise Diverged(f"weight {name} is no longer finite; try a lower agent.learning_rate")
    return values


def save(artifacts: Artifacts, variables: Variables, position: Tally) -> None:
    manifest = Manifest(format_version=FORMAT_VERSION, position=position)
    files = {
        MANIFEST: manifest.model_dump_json().encode(),
        _VARIABLES: safetensors.numpy.save(read_values(variables)),
    }
    artifacts.write(artifacts.checkpoint(position), pack(files))
    for name in artifacts.checkpoints()[:-KEPT]:
        artifacts.delete(name)


def restore(artifacts: Artifacts, variables: Variables) -> Tally:
    """Loads the newest checkpoint, if there is one, and returns its position."""
    names = artifacts.checkpoints()
    if not names:
        return Tally()
    files = unpack(artifacts.read(names[-1]))
    manifest = Manifest.model_validate_json(files[MANIFEST])
    if manifest.format_version > FORMAT_VERSION:
        raise CheckpointMismatch(f"{names[-1]} was written by a later version of Replayforge")
    values = safetensors.numpy.load(files[_VARIABLES])
    stored = {(name, value.shape) for name, value in values.items()}
    wanted = {(name, tuple(variable.shape)) for name, variable in variables.items()}
    if unmatched := stored ^ wanted:
        raise CheckpointMismatch(f"{names[-1]} does not fit the network, at {min(unmatched)}")
    for name, variable in variables.items():
        variable.assign(values[name])
    return manifest.position
