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
    "no_next_observation": "each is the last step of a truncated episode, and the file has no "
    "next_observations to say where it led",
    "autoreset": "a vector environment spent them on resets",
    "unfilled": "they are the zeros at the end of a buffer that was not full",
}


def minari_folder(minari_id: str) -> Path:
    """Where Minari keeps a dataset. Minari's own helper creates folders and imports Gymnasium."""
    root = os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")
    return Path(root).expanduser() / minari_id


def upload(source: str, name: str | None, as_json: bool) -> None:
    path = Path(source).expanduser()
    if path.exists():
        default = path.stem if path.is_file() else _minari_root(path.resolve()).name
    elif (path := minari_folder(source)).is_dir():
        default = source
    else:
        raise ValueError(f"{source} is neither a file, a folder, nor a Minari dataset in {path}")
    send(path, default[:MAX_NAME_LENGTH] if name is None else name, as_json)


def send(path: Path, name: str, as_json: bool) -> None:
    """Uploads a file or a Minari folder."""
    with tempfile.TemporaryDirectory(prefix="replayforge-") as scratch:
        if path.is_dir():
            path = _zip(path, Path(scratch, "dataset.zip"))
        with connect(Settings.from_environment()) as client:
            dataset = client.upload_dataset(path, name=name)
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
        )
        for dataset in datasets
    )
    display.print_table(["ID", "NAME", "STEPS", "EPISODES", "RETURN", "CREATED"], rows)


def inspect(reference: str, as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        dataset = _find(client, reference)
    if as_json:
        display.print_json(dataset)
        return
    print(display.printable(f"{dataset['name']} ({dataset['id']}), from {dataset['format']}"))
    print(_totals(dataset), *_omissions(dataset), sep="\n", end="\n\n")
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


def _omissions(dataset: Document) -> list[str]:
    """Notes on the parts of an upload that training cannot use."""
    notes = [
        f"Skipped {count:,} of the file's steps: {_SKIP_CAUSES.get(cause, cause)}."
        for cause, count in (dataset.get("skipped_steps") or {}).items()
    ]
    if unused := dataset.get("unused_arrays"):
        notes.append(f"Arrays not used: {', '.join(unused)}")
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
    if not (data / "main_data.hdf5").exists():
        raise ValueError(f"{data} has no main_data.hdf5, and only Minari's hdf5 format is read")
    with zipfile.ZipFile(
        target, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for name in ("metadata.json", "main_data.hdf5"):
            archive.write(data / name, f"data/{name}")
    return target
