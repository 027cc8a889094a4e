"""Converts an uploaded file to the stored form. Reading Minari's format imports Gymnasium."""

import contextlib
import errno
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from replayforge.api_schema.datasets import DatasetSummary
from replayforge.datasets.limits import DEFAULT_MAX_BYTES, BadDataset, ByteBudget
from replayforge.datasets.npz import list_npz
from replayforge.datasets.source import ReadReport
from replayforge.datasets.stored import Arrays, StoredDataset
from replayforge.datasets.tables import read_table
from replayforge.datasets.transitions import to_rows
from replayforge.datasets.writer import DatasetWriter

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def ingest(
    path: Path, artifacts_url: str, dataset_id: str, max_bytes: int = DEFAULT_MAX_BYTES
) -> DatasetSummary:
    """Stores an `.npz`, HDF5 or zipped Minari dataset. After `BadDataset`, nothing is stored."""
    target = StoredDataset(artifacts_url, dataset_id)
    if target.exists():
        raise FileExistsError(f"dataset {dataset_id} exists, and datasets never change")
    source_format, report = _format_of(path), ReadReport()
    writer = DatasetWriter(target, source_format, report)
    try:
        for table, rows in _read(path, source_format, max_bytes, report):
            writer.add(table, rows)
        return writer.publish()
    except BaseException:
        with contextlib.suppress(Exception):  # the first error is the one to report
            target.delete()
        raise


def _format_of(path: Path) -> str:
    with path.open("rb") as file:
        if file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE:
            return "hdf5"
        try:
            members = zipfile.ZipFile(file).infolist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            raise BadDataset(
                "the file is not a whole .npz, HDF5 file or zipped Minari dataset"
            ) from None
    # BZIP2 and LZMA unpack a whole block at once, so their memory has no bound.
    if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise BadDataset("the zip uses a compression other than Deflate")
    has_arrays = any(member.filename.endswith(".npy") for member in members)
    has_minari = any(member.filename.endswith("main_data.hdf5") for member in members)
    return "npz" if has_arrays and not has_minari else "minari"


def _tables(path: Path, source_format: str, max_bytes: int, report: ReadReport) -> Iterator[Arrays]:
    if source_format == "hdf5":
        from replayforge.datasets.hdf5 import read_hdf5  # slow to import

        yield from read_hdf5(path, max_bytes, report)
        return
    with zipfile.ZipFile(path) as archive:
        if source_format == "npz":
            yield read_table(list_npz(archive, ByteBudget(max_bytes)), report)
            return
        from replayforge.datasets.minari_zip import read_minari  # slow to import

        with tempfile.TemporaryDirectory(prefix="replayforge-") as scratch:
            yield from read_minari(archive, Path(scratch), max_bytes, report)


def _read(
    path: Path, source_format: str, max_bytes: int, report: ReadReport
) -> Iterator[tuple[Arrays, Arrays]]:
    try:
        for table in _tables(path, source_format, max_bytes, report):
            yield table, to_rows(table)
    except (BadDataset, MemoryError, ImportError):
        raise
    except Exception as error:  # the parsers raise many types of error for a damaged file
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        raise BadDataset(f"the file is damaged: {cause}") from error
