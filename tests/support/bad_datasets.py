"""Unsafe HDF5 contents, and the check that an upload is refused."""

import h5py
import pytest

from replayforge.datasets.ingest import ingest
from replayforge.datasets.limits import BadDataset

LIMIT = 2**20


def refusal(path):
    artifacts = path.parent / "artifacts"
    with pytest.raises(BadDataset) as caught:
        ingest(path, str(artifacts), "bad", LIMIT)
    assert not (artifacts / "datasets" / "bad").exists()
    return str(caught.value)


def virtual(group, other):
    layout = h5py.VirtualLayout((1,), "f8")
    layout[:] = h5py.VirtualSource(other, "rewards", (1,))
    group.create_virtual_dataset("odd", layout)


# By a part of the error message: a function that adds the unsafe item to a group.
HDF5_TRICKS = {
    "is an HDF5 link": lambda g, other: g.update(odd=h5py.ExternalLink(other, "/")),
    "links are not followed": lambda g, _: g.update(odd=h5py.SoftLink("/episode_0")),
    "in another file": lambda g, other: g.create_dataset("odd", (1,), "u1", external=other),
    "another file, which": virtual,
    "repeats another HDF5 group": lambda g, _: g.update(odd=g.parent),
    "unpacks to": lambda g, _: g.create_dataset("odd", (10**12,), "f8", compression="gzip"),
    "the limit is": lambda g, _: g.create_dataset("odd", (1,), "f8", chunks=10**8, maxshape=[None]),
}
