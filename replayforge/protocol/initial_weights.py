"""The checkpoint that a fine-tuning run starts from, and the run's own copy of it."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from zipfile import BadZipFile

from replayforge.api_schema.sections import InitialWeightsSpec
from replayforge.protocol.artifacts import (
    BEST_CHECKPOINT,
    MANIFEST,
    VARIABLES,
    Artifacts,
    Manifest,
    pack,
)

COPY = "initial_weights/checkpoint.zip"


class InitialWeights(NamedTuple):
    source: InitialWeightsSpec  # pinned to these files
    files: dict[str, bytes]  # a checkpoint's, without its replay

    def copy_to(self, artifacts: Artifacts) -> None:
        artifacts.write(COPY, pack(self.files))


def read(url: str, source: InitialWeightsSpec, runs: Iterable[Artifacts] = ()) -> InitialWeights:
    """Reads a copy that one of `runs` has, or else the source's checkpoint, but never another.

    Raises `FileNotFoundError` or `BadZipFile`, with a message for the user.
    """
    for run in runs:
        with suppress(FileNotFoundError, BadZipFile):
            return _read(run, COPY, source)
    artifacts = Artifacts(url, source.experiment)
    try:
        return _read(artifacts, _checkpoint_name(artifacts, source), source)
    except BadZipFile as error:
        other = "latest" if source.checkpoint == "best" else "best"
        advice = f"restore it from a backup, or set initial_weights.checkpoint to {other}"
        raise BadZipFile(f"{source.label}: {error}; {advice}") from error


def _checkpoint_name(artifacts: Artifacts, source: InitialWeightsSpec) -> str:
    if source.checkpoint == "best":
        return artifacts.best_checkpoint() or BEST_CHECKPOINT
    if not (names := artifacts.checkpoints()):
        raise FileNotFoundError(f"{source.label} does not exist: checkpoints/ is missing")
    prefix = "" if source.updates is None else f"checkpoints/{source.updates:013d}"
    return max([name for name in names if name.startswith(prefix)] or names)


def _read(artifacts: Artifacts, name: str, source: InitialWeightsSpec) -> InitialWeights:
    try:
        files = artifacts.files(name)
    except FileNotFoundError:
        raise FileNotFoundError(f"{source.label} does not exist: {name} is missing") from None
    updates = Manifest.model_validate_json(files[MANIFEST]).position.updates
    sha256 = hashlib.sha256(files[VARIABLES]).hexdigest()
    if source.updates not in (None, updates) or source.sha256 not in (None, sha256):
        raise FileNotFoundError(
            f"{source.label} is not the pinned one: it is from update {updates}. To start from it, "
            "leave out initial_weights.updates and initial_weights.sha256"
        )
    pinned = source.replace(updates=updates, sha256=sha256)
    return InitialWeights(pinned, {name: files[name] for name in (MANIFEST, VARIABLES)})
