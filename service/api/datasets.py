"""Uploading, listing, inspecting and deleting datasets."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from replayforge.api_schema.base import MAX_NAME_LENGTH
from replayforge.api_schema.datasets import Dataset
from replayforge.api_schema.payloads import Page
from replayforge.service.api.context import ContextDep
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import Cursor, Limit, NameFilter, limited_body

DatasetId = Annotated[str, Path(description="The dataset's id.")]
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"], responses=documented(401, 422, 503))


@router.post(
    "",
    status_code=201,
    responses=documented(408, 413, 507),
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
async def upload_dataset(
    context: ContextDep,
    request: Request,
    response: Response,
    name: Annotated[
        str | None,
        Query(
            min_length=1,
            max_length=MAX_NAME_LENGTH,
            pattern=r"^[^\x00-\x1f\x7f-\x9f]*$",
            description="One line of text. Default: the id.",
        ),
    ] = None,
) -> Dataset:
    """Stores a dataset. The body is an `.npz`, an HDF5 file or a zipped Minari dataset."""
    limit = context.settings.max_dataset_bytes
    body = limited_body(request, limit, " (REPLAYFORGE_MAX_DATASET_BYTES)")
    dataset = await request.app.state.uploads.receive(body, name)
    response.headers["Location"] = f"{router.prefix}/{dataset.id}"
    return dataset


@router.get("")
def list_datasets(
    context: ContextDep, name: NameFilter = None, cursor: Cursor = None, limit: Limit = 100
) -> Page[Dataset]:
    """Lists datasets, newest first."""
    return context.store.datasets.newest(name, cursor, limit)


@router.get("/{id}", responses=documented(404))
def get_dataset(context: ContextDep, id: DatasetId) -> Dataset:
    """A dataset's arrays, steps, episodes and returns."""
    return context.store.datasets.get(id)


@router.delete("/{id}", status_code=204, responses=documented(404, 409, 507))
def delete_dataset(context: ContextDep, request: Request, id: DatasetId) -> None:
    """Deletes a dataset. Refused while an experiment that uses it is under way or suspended."""
    datasets = context.store.datasets
    datasets.mark_deleted(datasets.get(id).id)
    request.app.state.uploads.collect_garbage()
