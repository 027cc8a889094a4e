"""The routes' dependencies: the context, and the record that a path names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Request
from redis import Redis

from replayforge.api_schema.status import Event, Experiment
from replayforge.protocol import initial_weights
from replayforge.protocol.artifacts import Artifacts
from replayforge.service.api.access import require_owner
from replayforge.service.api.code_library import CodeLibrary
from replayforge.service.backends.base import Backend
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from replayforge.service.store.queries import Filter
from replayforge.service.store.references import MAX_LISTED_IDS
from replayforge.service.store.store import Store, UnknownExperiment


@dataclass(frozen=True)
class Context:
    settings: Settings
    store: Store
    backend: Backend
    redis: Redis | None = None
    command: ProcessRef | None = None  # runs the experiments that are submitted or resumed here

    @cached_property
    def code(self) -> CodeLibrary:
        return CodeLibrary(self.settings, self.store)

    def artifacts(self, record: Record) -> Artifacts:
        return Artifacts(self.settings.artifacts_location, record.id)

    def has_checkpoint(self, record: Record) -> bool:
        """Whether the run has a checkpoint of its own, or a copy of its initial weights."""
        artifacts = self.artifacts(record)
        return bool(artifacts.checkpoints()) or artifacts.is_intact(initial_weights.COPY)

    def change(
        self, record: Record, edit: Callable[[Record], Record | None], event: Event
    ) -> Experiment:
        return self.store.change(record.id, edit, self.has_checkpoint, event).public()


async def _context(request: Request) -> Context:
    return request.app.state.context


ContextDep = Annotated[Context, Depends(_context)]


def id_for(
    request: Request, reference: str, named: Callable[[str, str | None], Sequence[str]]
) -> str:
    """Resolves a name through `named`, which lists one owner's ids or everyone's, newest first.
    The caller's own hide the others'. Only GET may be ambiguous."""
    if "\0" in reference:  # PostgreSQL refuses NUL in text
        return reference
    ids = named(reference, request.state.caller.name) or named(reference, None)
    if len(ids) > 1 and request.method != "GET":
        raise HTTPException(409, f"several are named {reference!r}; use an id: {', '.join(ids)}")
    return ids[0] if ids else reference


ExperimentReference = Annotated[str, Path(description="The experiment's id, or its name.")]


def find_record(request: Request, context: ContextDep, id: ExperimentReference) -> Record:
    def named(name: str, owner: str | None) -> list[str]:
        return [
            x.id for x in context.store.newest([], Filter(name, owner), None, MAX_LISTED_IDS).items
        ]

    try:
        record = context.store.get(id)
    except UnknownExperiment:
        record = context.store.get(id_for(request, id, named))
    require_owner(request, record.owner)
    return record


RecordDep = Annotated[Record, Depends(find_record)]
