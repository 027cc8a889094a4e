"""Checks that reading all of an HDF5 file touches no other file, and takes bounded memory."""

import math

import h5py
from h5py import h5z

from replayforge.datasets.limits import BadDataset, ByteBudget

_MAX_DEPTH = 32
# For any other compression filter, HDF5 would load a plug-in library.
_FILTERS = {h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32, h5z.FILTER_LZF}


def audit(file: h5py.File, budget: ByteBudget) -> list[str]:
    """Returns the paths of the file's arrays. Raises `BadDataset` if the file is unsafe to read."""
    pending, visited, arrays = [(file, 0)], set(), []
    while pending:
        group, depth = pending.pop()
        for key in group:
            path = f"{group.name}/{key}".lstrip("/")
            name = path[:200]
            if not isinstance(group.get(key, getlink=True), h5py.HardLink):
                raise BadDataset(f"{name} is an HDF5 link, and links are not followed")
            item = group[key]
            if isinstance(item, h5py.Dataset):
                _audit_array(name, item, budget)
                arrays.append(path)
            elif isinstance(item, h5py.Group):
                address = h5py.h5o.get_info(item.id).addr
                if address in visited or depth == _MAX_DEPTH:
                    raise BadDataset(f"{name} repeats another HDF5 group, or is nested too deep")
                visited.add(address)
                pending.append((item, depth + 1))
    return arrays


def _audit_array(name: str, array: h5py.Dataset, budget: ByteBudget) -> None:
    if array.external or array.is_virtual:
        raise BadDataset(f"{name} keeps its data in another file, which is not read")
    creation = array.id.get_create_plist()
    if {creation.get_filter(index)[0] for index in range(creation.get_nfilters())} - _FILTERS:
        raise BadDataset(f"{name} is compressed with something other than gzip or LZF")
    # A compressed chunk is unpacked whole, however little of it the array uses.
    entries = max(math.prod(array.shape or ()), math.prod(array.chunks or ()))
    budget.charge(name, entries * array.dtype.itemsize)
