"""Uploading, listing, inspecting and deleting datasets."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from replayforge.api_schema.base import MAX_NAME_LENGTH
from replayforge.api_schema.datasets import Dataset, DateOrder, DecimalMark, TableOptions
from replayforge.api_schema.parsing.problems import invalid
from replayforge.api_schema.payloads import Page
from replayforge.service.api.access import CallerDep, require_owner
from replayforge.service.api.context import ContextDep
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import Cursor, Limit, ListFilter, limited_body

DatasetId = Annotated[str, Path(description="The dataset's id.")]
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"], responses=documented(401, 422, 503))


def _query(description: str, **limits: Any) -> Any:
    return Query(description=f"For a table: {description}", **limits)


def _table_options(
    observation: Annotated[
        list[str] | None, _query("the columns of what was seen, as `a,b` or repeated.")
    ] = None,
    action: Annotated[
        list[str] | None, _query("the columns of what was then done, as `a,b` or repeated.")
    ] = None,
    reward: Annotated[str | None, _query("the column of the reward for that.")] = None,
    episode: Annotated[str | None, _query("the column of episode ids.")] = None,
    time: Annotated[
        str | None, _query("the column of numbers or dates that orders the rows.")
    ] = None,
    terminated: Annotated[
        str | None, _query("the column that is true where a step ended its episode for good.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        _query("`COLUMN` reads a column as labels, and `COLUMN=a,b` also gives their order."),
    ] = None,
    decimal: Annotated[
        DecimalMark | None, _query("the decimal mark, where the cells do not show it.")
    ] = None,
    date_order: Annotated[
        DateOrder | None, _query("the order of day, month and year, where dates do not show it.")
    ] = None,
    max_gap: Annotated[
        float | None,
        _query(
            "a longer gap in `time` ends an episode. In seconds for dates. Default: 1.5 times the "
            "median interval.",
            gt=0,
            allow_inf_nan=False,
        ),
    ] = None,
) -> TableOptions | None:
    columns = (observation, action, reward, episode, time, terminated)
    if not any((*columns, labels, decimal, date_order, max_gap)):
        return None
    if not (observation and action and reward):
        missing = "reward" if observation and action else "action" if observation else "observation"
        raise invalid(missing, "is required for a table")
    if not time and (date_order or max_gap):
        raise invalid("time", "is required with date_order or max_gap")
    return TableOptions(
        observation=observation,
        action=action,
        reward=reward,
        episode=episode or None,
        time=time or None,
        terminated=terminated or None,
        labels=labels or [],
        decimal=decimal,
        date_order=date_order,
        max_gap=max_gap,
    )


@router.post(
    "",
    status_code=201,
    responses=documented(408, 413, 507),
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
async def upload_dataset(
    context: ContextDep,
    caller: CallerDep,
    request: Request,
    response: Response,
    table: Annotated[TableOptions | None, Depends(_table_options)],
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
    """Stores a dataset. The body is a CSV, TSV or Parquet table, an `.npz`, an HDF5 file or a
    zipped Minari dataset."""
    limit = context.settings.max_dataset_bytes
    body = limited_body(request, limit, " (REPLAYFORGE_MAX_DATASET_BYTES)")
    dataset = await request.app.state.uploads.receive(body, name, caller.name, table)
    response.headers["Location"] = f"{router.prefix}/{dataset.id}"
    return dataset


@router.get("")
def list_datasets(
    context: ContextDep,
    only: ListFilter,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[Dataset]:
    """Lists datasets, newest first."""
    return context.store.datasets.newest(only, cursor, limit)


@router.get("/{id}", responses=documented(404))
def get_dataset(context: ContextDep, id: DatasetId) -> Dataset:
    """A dataset's arrays, steps, episodes and returns."""
    return context.store.datasets.get(id)


@router.delete("/{id}", status_code=204, responses=documented(404, 409, 507))
def delete_dataset(context: ContextDep, request: Request, id: DatasetId) -> None:
    """Deletes a dataset. Refused while an experiment that uses it is under way or suspended."""
    dataset = context.store.datasets.get(id)
    require_owner(request, dataset.owner)
    context.store.datasets.mark_deleted(dataset.id)
    request.app.state.uploads.collect_garbage()
