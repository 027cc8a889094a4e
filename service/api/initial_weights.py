"""Pins the checkpoints that submitted experiments start from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from zipfile import BadZipFile

from replayforge.api_schema.references import SOURCE_FIELD, References
from replayforge.api_schema.sections import InitialWeightsSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol import initial_weights
from replayforge.protocol.artifacts import Artifacts
from replayforge.protocol.initial_weights import InitialWeights
from replayforge.service.api.context import Context
from replayforge.service.lifecycle.records import Record


def pinned(context: Context, spec: ExperimentSpec) -> ExperimentSpec:
    """The spec as `pinning` would store it. Its references must be ids."""
    source = spec.initial_weights
    weights = source and _read(context, source, source.experiment)
    return spec.replace(initial_weights=weights.source) if weights else spec


@contextmanager
def pinning(context: Context, members: Sequence[tuple[Record, References]]) -> Iterator[None]:
    """Gives each record a copy of its initial weights, which stays if the block stores them."""
    read, copied, is_stored = cache(partial(_read, context)), [], False
    try:
        for record, references in members:
            source = record.spec.initial_weights
            if source and (weights := read(source, references[SOURCE_FIELD])):
                record.spec = record.spec.replace(initial_weights=weights.source)
                copied.append(record)
                weights.copy_to(context.artifacts(record))
        yield
        # A repeated submission stores nothing.
        is_stored = bool(copied and context.store.find(copied[0].id))
    finally:
        for record in [] if is_stored else copied:
            context.artifacts(record).delete_all()


def _read(context: Context, source: InitialWeightsSpec, reference: str) -> InitialWeights | None:
    """None leaves it to the run's probe, which pins the checkpoint or says why it cannot."""
    if (record := context.store.find(reference)) is None:
        return None
    url = context.settings.artifacts_location
    runs = (Artifacts(url, id_) for id_ in context.store.started_from(source))
    try:
        return initial_weights.read(url, source.replace(experiment=record.id), runs)
    except (FileNotFoundError, BadZipFile):
        return None
