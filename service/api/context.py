"""What the routes work with."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Request
from redis import Redis

from replayforge._exchange.artifacts import Artifacts
from replayforge._service.backends.base import Backend
from replayforge._service.processes import ProcessRef
from replayforge._service.records import Record
from replayforge._service.settings import Settings
from replayforge._service.store.store import Store


@dataclass(frozen=True)
class Context:
    settings: Settings
    store: Store
    backend: Backend
    redis: Redis | None = None
    owner: ProcessRef | None = None  # of the experiments that are submitted or resumed here

    def artifacts(self, record: Record) -> Artifacts:
        return Artifacts(self.settings.artifacts_location, record.id)

    def has_checkpoint(self, record: Record) -> bool:
        return bool(self.artifacts(record).checkpoints())


async def _context(request: Request) -> Context:
    return request.app.state.context


ContextDep = Annotated[Context, Depends(_context)]


def _record(
    context: ContextDep, id: Annotated[str, Path(description="The experiment's id.")]
) -> Record:
    return context.store.get(id)


RecordDep = Annotated[Record, Depends(_record)]
