"""Lists the arrays of an `.npz` from their headers, so that unused ones are never unpacked."""

import math
import zipfile

import numpy as np
from numpy.lib import format as npy

from replayforge.datasets.limits import ByteBudget
from replayforge.datasets.source import SourceArray


def list_npz(archive: zipfile.ZipFile, budget: ByteBudget) -> list[SourceArray]:
    members = [member for member in archive.infolist() if not member.is_dir()]
    return [_array(archive, member, budget) for member in members]


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, budget: ByteBudget) -> SourceArray:
    name = member.filename.removesuffix(".npy")
    shape: tuple[int, ...] = ()
    dtype = np.dtype("V")  # stays so if the member is not an array
    with archive.open(member) as file:
        if file.peek(npy.MAGIC_LEN).startswith(npy.MAGIC_PREFIX):  # type: ignore[attr-defined]
            is_version_1 = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)

    def read() -> np.ndarray:
        budget.charge(name, abs(math.prod(shape)) * dtype.itemsize)
        with archive.open(member) as file:
            return npy.read_array(file, allow_pickle=False)

    return SourceArray(name, shape, dtype, read)
