"""Converts an uploaded file to a stored dataset in a child process, and erases deleted ones."""

import asyncio
import errno
import logging
import os
import shutil
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from subprocess import PIPE

from fastapi import HTTPException
from starlette.concurrency import run_in_threadpool

from replayforge.api_schema.base import composed
from replayforge.api_schema.datasets import Dataset, DatasetSummary, TableOptions
from replayforge.api_schema.parsing.problems import invalid
from replayforge.datasets.job import IngestJob, IngestResult
from replayforge.protocol.artifacts import require_room
from replayforge.service.api.context import Context
from replayforge.service.host.private_files import private_folder
from replayforge.service.lifecycle.records import now
from replayforge.service.settings import PREFIX

MAX_CONVERSIONS = 2  # at a time; each conversion may hold its dataset in memory
_CONVERSION_SECONDS = 3600

logger = logging.getLogger(__name__)


class Uploads:
    def __init__(self, context: Context) -> None:
        self._settings = context.settings
        self._store = context.store.datasets
        self._conversions = asyncio.Semaphore(MAX_CONVERSIONS)

    async def receive(
        self, body: AsyncIterator[bytes], name: str | None, owner: str, table: TableOptions | None
    ) -> Dataset:
        await run_in_threadpool(self.collect_garbage)
        dataset_id = await run_in_threadpool(self._store.reserve)
        try:
            summary = await self._store_files(body, dataset_id, table)
        except BaseException:
            await asyncio.shield(asyncio.to_thread(self._erase, dataset_id))
            raise
        name = composed(name or dataset_id)
        dataset = Dataset(id=dataset_id, name=name, owner=owner, created_at=now(), **dict(summary))
        # If this fails, the row may or may not have changed. `collect_garbage` tells later.
        if not await run_in_threadpool(self._store.publish, dataset):
            raise HTTPException(408, "the upload took more than a day")
        return dataset

    def collect_garbage(self) -> None:
        """Erases deleted datasets, and what killed uploads left."""
        for dataset_id in self._store.due_for_erasure():
            self._erase(dataset_id)

    async def _store_files(
        self, body: AsyncIterator[bytes], dataset_id: str, table: TableOptions | None
    ) -> DatasetSummary:
        path = private_folder(self._scratch(dataset_id)) / "upload"
        try:
            with path.open("wb") as file:
                async for chunk in body:
                    require_room(path.parent, len(chunk))
                    await run_in_threadpool(file.write, chunk)
            async with self._conversions:
                return await self._convert(path, dataset_id, table)
        finally:
            await asyncio.to_thread(shutil.rmtree, path.parent, ignore_errors=True)

    async def _convert(
        self, path: Path, dataset_id: str, table: TableOptions | None
    ) -> DatasetSummary:
        job = IngestJob(
            path=path,
            artifacts_url=self._settings.artifacts_location,
            dataset_id=dataset_id,
            max_bytes=self._settings.max_dataset_bytes,
            table=table,
        )
        variables = {key: value for key, value in os.environ.items() if not key.startswith(PREFIX)}
        variables |= {"TMPDIR": str(path.parent), "OPENBLAS_NUM_THREADS": "1"}
        command = sys.executable, "-P", "-m", "replayforge.datasets"
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=variables
        )
        try:
            async with asyncio.timeout(_CONVERSION_SECONDS):
                answer, output = await process.communicate(job.model_dump_json().encode())
        except TimeoutError:
            raise invalid("", f"the file was not read within {_CONVERSION_SECONDS} s") from None
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if process.returncode:
            logger.warning("An upload's reader died: %s", output[-2000:].decode(errors="replace"))
            raise invalid(
                "",
                f"the file's reader died with status {process.returncode}; it is damaged, or too "
                "large for the controller's memory",
            )
        return _summary_of(IngestResult.model_validate_json(answer))

    def _erase(self, dataset_id: str) -> None:
        from replayforge.datasets.stored import StoredDataset  # loads NumPy, which is slow

        try:
            shutil.rmtree(self._scratch(dataset_id), ignore_errors=True)
            StoredDataset(self._settings.artifacts_location, dataset_id).delete()
            self._store.remove(dataset_id)
        except Exception as error:  # the row stays, so the next `collect_garbage` tries again
            logger.warning("Could not erase dataset %s yet: %s", dataset_id, type(error).__name__)

    def _scratch(self, dataset_id: str) -> Path:
        return self._settings.data_dir / "uploads" / dataset_id


def _summary_of(outcome: IngestResult) -> DatasetSummary:
    if outcome.summary:
        return outcome.summary
    match outcome.refusal:
        case "too_large":
            raise HTTPException(413, outcome.message)
        case "disk_full":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        case "not_stored":
            raise HTTPException(503, f"the dataset could not be stored: {outcome.message}")
    raise invalid("", outcome.message)
