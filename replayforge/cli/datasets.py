"""The code behind `dataset upload`, `list`, `inspect` and `delete`."""

import os
import sys
import tempfile
import zipfile
from pathlib import Path

from replayforge.api_schema.base import MAX_NAME_LENGTH
from replayforge.cli import display
from replayforge.cli.connection import connect, matches, pick
from replayforge.client import Client, Document
from replayforge.service.settings import Settings

_SKIP_CAUSES = {
    "no_next_observation": "each is the last step of a truncated episode, and the file does not "
    "say where it led",
    "autoreset": "a vector environment spent them on resets",
    "unfilled": "they are the zeros at the end of a buffer that was not full",
}


def minari_folder(minari_id: str) -> Path:
    """Where Minari keeps a dataset. Minari's own helper creates folders and imports Gymnasium."""
    root = os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")
    return Path(root).expanduser() / minari_id


def upload(source: str, name: str | None, as_json: bool, **columns: str | list[str] | None) -> None:
    path = Path(source).expanduser()
    if path.exists():
        default = path.stem if path.is_file() else _minari_root(path.resolve()).name
    elif (path := minari_folder(source)).is_dir():
        default = source
    else:
        raise ValueError(f"{source} is neither a file, a folder, nor a Minari dataset in {path}")
    send(path, default[:MAX_NAME_LENGTH] if name is None else name, as_json, **columns)


def send(path: Path, name: str, as_json: bool, **columns: str | list[str] | None) -> None:
    """Uploads a file or a Minari folder."""
    with tempfile.TemporaryDirectory(prefix="replayforge-") as scratch:
        if path.is_dir():
            path = _zip(path, Path(scratch, "dataset.zip"))
        with connect(Settings.from_environment()) as client:
            dataset = client.upload_dataset(path, name=name, **columns)
            same_name_count = len(client.datasets(name=name))
    if as_json:
        display.print_json(dataset)
    else:
        print(dataset["id"])
        print(display.printable(f"{name}: {_totals(dataset)}"), file=sys.stderr)
    for note in _omissions(dataset):
        print(note, file=sys.stderr)
    if same_name_count > 1:
        print(
            f"{same_name_count} datasets now have this name, so refer to them by id.",
            file=sys.stderr,
        )


def list_datasets(name: str | None, as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        datasets = client.datasets(name=name)
    if as_json:
        display.print_json({"items": datasets, "next_cursor": None})
        return
    rows = (
        (
            dataset["id"],
            dataset["name"],
            f"{dataset['steps']:,}",
            f"{dataset['episodes']:,}",
            display.number(dataset["returns"] and dataset["returns"]["mean"]),
            display.local_time(dataset["created_at"]),
            dataset.get("owner"),
        )
        for dataset in datasets
    )
    display.print_table(["ID", "NAME", "STEPS", "EPISODES", "RETURN", "CREATED", "OWNER"], rows)


def inspect(reference: str, as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        dataset = _find(client, reference)
    if as_json:
        display.print_json(dataset)
        return
    print(display.printable(f"{dataset['name']} ({dataset['id']}), from {dataset['format']}"))
    print(_totals(dataset), *_omissions(dataset), sep="\n", end="\n\n")
    if table := dataset.get("table"):
        roles = [(role, x) for role in ("observation", "action") for x in table[role]]
        roles.append(("reward", table["reward"]))
        columns = ((column["name"], role, _values(column)) for role, column in roles)
        display.print_table(["COLUMN", "ROLE", "VALUES"], columns)
        return
    rows = ((name, tuple(a["shape"]), a["dtype"]) for name, a in dataset["arrays"].items())
    display.print_table(["ARRAY", "SHAPE", "DTYPE"], rows)


def delete(reference: str, as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        dataset_id = _find(client, reference)["id"]
        client.delete_dataset(dataset_id)
    if as_json:
        display.print_json({"id": dataset_id})
    else:
        print(f"Deleted {dataset_id}")


def _find(client: Client, reference: str) -> Document:
    return pick("dataset", reference, matches(client.get_dataset, client.datasets, reference), True)


def _totals(dataset: Document) -> str:
    if not dataset["steps"]:
        entries = next(iter(dataset["arrays"].values()))["shape"][0]
        return f"{entries:,} observations, and no steps"
    text = f"{dataset['steps']:,} steps in {dataset['episodes']:,} episodes"
    if returns := dataset["returns"]:
        mean, std, low, high = (display.number(returns[k]) for k in ("mean", "std", "min", "max"))
        text += f", return {mean} (std {std}, from {low} to {high})"
    return text


def _values(column: Document) -> str:
    if column["labels"]:
        return ", ".join(column["labels"])
    return f"{column['low']:g} to {column['high']:g}" + ", whole" * column["is_whole"]


def _omissions(dataset: Document) -> list[str]:
    """Notes on the parts of an upload that training cannot use."""
    notes = [
        f"Skipped {count:,} of the file's steps: {_SKIP_CAUSES.get(cause, cause)}."
        for cause, count in (dataset.get("skipped_steps") or {}).items()
    ]
    table = dataset.get("table")
    if unused := dataset.get("unused_arrays"):
        notes.append(f"{'Columns' if table else 'Arrays'} not used: {', '.join(unused)}")
    if table and table["gaps"]:
        notes.append(
            f"Gaps in time ended {table['gaps']:,} of the episodes; the usual interval is "
            f"{table['time_step']:g}. --max-gap sets how long a gap may be."
        )
    if (dataset.get("atari") or {}).get("is_shrunk"):
        notes.append(
            "The raw frames would pass the limit on size, so they are stored as 84 x 84 grey, for "
            "env.preprocessing: atari."
        )
    if "rewards" in dataset["arrays"] and "terminations" not in dataset["arrays"]:
        notes.append(
            "The file does not tell terminations from time limits, so only agents that read no "
            "rewards, such as bc, can use it. For the others, add the array terminations."
        )
    return list(map(display.printable, notes))


def _minari_root(folder: Path) -> Path:
    return folder.parent if folder.name == "data" else folder


def _zip(folder: Path, target: Path) -> Path:
    data = folder / "data" if (folder / "data" / "metadata.json").exists() else folder
    if not (data / "metadata.json").exists():
        raise ValueError(f"{folder} is not a Minari dataset: it has no data/metadata.json")
    files = [x for name in ("main_data.hdf5", "*/*.arrow", "*/*.parquet") for x in data.glob(name)]
    if not files:
        raise ValueError(f"{data} has neither main_data.hdf5, nor Arrow or Parquet episodes")
    with zipfile.ZipFile(
        target, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for file in (data / "metadata.json", *files):
            archive.write(file, f"data/{file.relative_to(data).as_posix()}")
    return target
