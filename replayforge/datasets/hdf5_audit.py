"""Checks that reading all of an HDF5 file touches no other file, and takes bounded memory."""

import math

import h5py
from h5py import h5z

from replayforge.datasets.limits import Allowance, BadDataset

_MAX_DEPTH = 32
# HDF5 would look for a plug-in library to undo any other filter.
_FILTERS = {h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32, h5z.FILTER_LZF}


def audit(file: h5py.File, allowance: Allowance) -> list[str]:
    """Returns the names of its arrays."""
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
                _audit_array(name, item, allowance)
                arrays.append(path)
            elif isinstance(item, h5py.Group):
                address = h5py.h5o.get_info(item.id).addr
                if address in visited or depth == _MAX_DEPTH:
                    raise BadDataset(f"{name} repeats another HDF5 group, or is nested too deep")
                visited.add(address)
                pending.append((item, depth + 1))
    return arrays


def _audit_array(name: str, array: h5py.Dataset, allowance: Allowance) -> None:
    if array.external or array.is_virtual:
        raise BadDataset(f"{name} keeps its data in another file, which is not read")
    creation = array.id.get_create_plist()
    if {creation.get_filter(index)[0] for index in range(creation.get_nfilters())} - _FILTERS:
        raise BadDataset(f"{name} is compressed with something other than gzip or LZF")
    # A compressed chunk is unpacked whole, however little of it the array uses.
    entries = max(math.prod(array.shape or ()), math.prod(array.chunks or ()))
    allowance.charge(name, entries * array.dtype.itemsize)
