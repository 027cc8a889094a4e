"""The queries on datasets. A row is added before its files and removed after, so no file leaks."""

import secrets
import time

import sqlalchemy as sa

from replayforge.api_schema.datasets import Dataset
from replayforge.api_schema.payloads import Page
from replayforge.service.store.queries import (
    DATASET_IS_VISIBLE,
    Filter,
    acquire_lock,
    newest_page,
    rows_of,
)
from replayforge.service.store.references import InUse, users_of
from replayforge.service.store.tables import datasets

UPLOAD_SECONDS = 24 * 3600  # after this, an unfinished upload is taken for a killed one


class UnknownDataset(LookupError):
    pass


class DatasetStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def reserve(self) -> str:
        """Adds a hidden row for an upload, and returns its id."""
        row = {"id": secrets.token_hex(6), "erase_at": int(time.time()) + UPLOAD_SECONDS}
        with self._engine.begin() as connection:
            connection.execute(datasets.insert(), row)
        return str(row["id"])

    def publish(self, dataset: Dataset) -> bool:
        """Makes an uploaded dataset visible. False if its reservation has expired."""
        reserved = datasets.update().filter_by(id=dataset.id)
        reserved = reserved.where(datasets.c.erase_at > int(time.time()))
        values = {
            "name": dataset.name,
            "owner": dataset.owner,
            "document": dataset.model_dump_json(),
            "erase_at": None,
        }
        with self._engine.begin() as connection:
            return bool(connection.execute(reserved.values(values)).rowcount)

    def get(self, dataset_id: str) -> Dataset:
        query = datasets.select().filter_by(id=dataset_id).where(DATASET_IS_VISIBLE)
        rows = rows_of(self._engine, query) if dataset_id.isalnum() else []
        if not rows:
            raise UnknownDataset(f"there is no dataset with the id {dataset_id!r}")
        return Dataset.model_validate_json(rows[0].document)

    def newest(self, only: Filter, cursor: int | None, limit: int) -> Page[Dataset]:
        query = datasets.select().where(DATASET_IS_VISIBLE)
        rows, next_cursor = newest_page(self._engine, query, only, cursor, limit)
        items = [Dataset.model_validate_json(row.document) for row in rows]
        return Page(items=items, next_cursor=next_cursor)

    def mark_deleted(self, dataset_id: str) -> None:
        """Hides the dataset and makes its files due for erasure, or raises `InUse`."""
        with self._engine.begin() as connection:
            acquire_lock(connection, "references")
            if users := users_of(connection, dataset_id):
                raise InUse(f"dataset {dataset_id}", users)
            connection.execute(datasets.update().filter_by(id=dataset_id).values(erase_at=0))

    def due_for_erasure(self) -> list[str]:
        """The ids whose files are to be erased."""
        query = sa.select(datasets.c.id).where(datasets.c.erase_at <= int(time.time()))
        return [row.id for row in rows_of(self._engine, query)]

    def remove(self, dataset_id: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(
                datasets.delete().filter_by(id=dataset_id).where(~DATASET_IS_VISIBLE)
            )
