"""Converts an uploaded file to the stored form. Reading Minari's format imports Gymnasium."""

import contextlib
import errno
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from replayforge._api_schema.datasets import DatasetSummary
from replayforge._datasets.limits import DEFAULT_MAX_BYTES, Allowance, BadDataset
from replayforge._datasets.npz import read_npz
from replayforge._datasets.stored import Arrays, StoredDataset
from replayforge._datasets.transitions import to_rows
from replayforge._datasets.writer import Writer


def ingest(
    path: Path, artifacts_url: str, dataset_id: str, max_bytes: int = DEFAULT_MAX_BYTES
) -> DatasetSummary:
    """Stores an `.npz` or a zipped Minari dataset, or raises `BadDataset` and stores nothing."""
    target = StoredDataset(artifacts_url, dataset_id)
    if target.exists():
        raise FileExistsError(f"dataset {dataset_id} exists, and datasets never change")
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            raise BadDataset("it is not a whole .npz file or zipped Minari dataset") from None
        names = archive.namelist()
        is_npz = any(name.endswith(".npy") for name in names) and not any(
            name.endswith("main_data.hdf5") for name in names
        )
        writer = Writer(target, "npz" if is_npz else "minari")
        try:
            for table, rows in _read(archive, is_npz, max_bytes):
                writer.add(table, rows)
            return writer.publish()
        except BaseException:
            with contextlib.suppress(Exception):  # the first error is the one to report
                target.delete()
            raise


def _read(
    archive: zipfile.ZipFile, is_npz: bool, max_bytes: int
) -> Iterator[tuple[Arrays, Arrays]]:
    # The other methods unpack a block whole, whatever size it turns out to have.
    methods = {member.compress_type for member in archive.infolist()}
    if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise BadDataset("the zip uses a compression other than Deflate")
    try:
        if is_npz:
            table = read_npz(archive, Allowance(max_bytes))
            yield table, to_rows(table)
            return
        from replayforge._datasets.minari_zip import read_minari  # slow to import

        with tempfile.TemporaryDirectory(prefix="replayforge-") as scratch:
            for table in read_minari(archive, Path(scratch), max_bytes):
                yield table, to_rows(table)
    except (BadDataset, MemoryError, ImportError):
        raise
    except Exception as error:  # the parsers raise all kinds for a damaged file
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise BadDataset(f"it is damaged: {type(error).__name__}: {str(error)[:300]}") from error
