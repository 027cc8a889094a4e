"""A real controller with one of its folders on a small file system, which the test fills."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from harness.site import tiny_spec
from replayforge import ApiError
from tests.support.dataset_samples import npz

pytestmark = pytest.mark.reliability
FAILING_SPEC = tiny_spec() | {"learner": {"gpus": 8}}  # fails at once, with no worker


def serve_with_small_disk(site, folder, **settings):
    """Returns a client, and a path to the disk, which only the controller's processes mount."""
    folder.mkdir(parents=True)
    site.mount_small_disk(folder, 48)
    process, client = site.serve(**settings)
    return client, Path(f"/proc/{process.pid}/root{folder}")


def fill(disk):
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(48 * 2**20))
    assert shutil.disk_usage(disk).free == 0


def test_a_full_database_refuses_by_name_and_loses_no_record(site, redis_url):
    folder = site.root / "small"
    client, disk = serve_with_small_disk(
        site, folder, database_url=f"sqlite:///{folder}/store.db", redis_url=redis_url
    )
    accepted = [client.submit(FAILING_SPEC)["id"]]
    fill(disk)
    with pytest.raises(ApiError, match="the database's disk is full") as caught:
        for _ in range(1000):
            accepted.append(client.submit(FAILING_SPEC)["id"])
    assert caught.value.status == 507
    assert [experiment["id"] for experiment in client.experiments()] == accepted[::-1]

    (disk / "filler").unlink()
    accepted.append(client.submit(FAILING_SPEC)["id"])
    assert {client.wait(one)["reason"] for one in accepted} == {"gpus_unavailable"}
    assert len(client.experiments()) == len(accepted)


@pytest.mark.parametrize("place", ["uploads", "artifacts"])
def test_a_full_disk_under_an_upload_refuses_by_name_and_leaves_nothing(site, redis_url, place):
    client, disk = serve_with_small_disk(site, site.data / place, redis_url=redis_url)
    path = npz(site.root, {"observations": np.random.default_rng(0).random((50_000, 4))})
    kept = client.upload_dataset(path)
    fill(disk)
    before = sorted(disk.rglob("*"))
    with pytest.raises(ApiError, match="is full") as caught:
        client.upload_dataset(path)
    assert caught.value.status == 507
    assert (client.datasets(), sorted(disk.rglob("*"))) == ([kept], before)

    (disk / "filler").unlink()
    assert client.upload_dataset(path)["arrays"] == kept["arrays"]
