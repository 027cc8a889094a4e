"""A run's initial weights, with the errors that end a worker."""

from zipfile import BadZipFile

from replayforge.api_schema.sections import InitialWeightsSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol import initial_weights
from replayforge.protocol.artifacts import Artifacts
from replayforge.protocol.initial_weights import InitialWeights
from replayforge.workers.runtime.errors import CheckpointMismatch, FileDamaged


def read_initial_weights(
    url: str, source: InitialWeightsSpec, own: Artifacts | None = None
) -> InitialWeights:
    try:
        return initial_weights.read(url, source, [own] if own else [])
    except FileNotFoundError as error:
        raise CheckpointMismatch(str(error)) from error
    except BadZipFile as error:
        raise FileDamaged(str(error)) from error


def pin_initial_weights(spec: ExperimentSpec, artifacts: Artifacts) -> ExperimentSpec:
    """Copies the source's checkpoint, for a run that was submitted before there was one."""
    if not spec.initial_weights or artifacts.newest_checkpoint():
        return spec
    weights = read_initial_weights(artifacts.url, spec.initial_weights, artifacts)
    if not artifacts.is_intact(initial_weights.COPY):
        weights.copy_to(artifacts)
    return spec.replace(initial_weights=weights.source)
