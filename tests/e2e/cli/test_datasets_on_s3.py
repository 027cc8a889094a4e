import json
import subprocess
import sys

import pytest

from harness.servers import ObjectStore
from tests.support.dataset_samples import collect, npz

LOAD = """
import sys
from replayforge.workers.offline.datasets import load_datasets
from tests.support.dataset_samples import assert_same_rows, collect, joined

sample = collect("CartPole-v1")
url, dataset_id = sys.argv[1:]
spec = sample.spec.replace_at("data.demonstrations", dataset_id)
datasets = load_datasets(url, spec, sample.environment)
assert_same_rows(joined(datasets.demonstrations), sample.rows)
"""


@pytest.mark.reliability
@pytest.mark.exhaustive
def test_a_dataset_on_s3_is_stored_loaded_and_erased(tmp_path, site, pytestconfig):
    s3 = ObjectStore(tmp_path / "s3")
    try:
        s3.make_bucket()
        url = f"s3://{s3.bucket}/lab"
        site.environment |= s3.environment | {"REPLAYFORGE_ARTIFACTS_URL": url}
        path = npz(tmp_path, collect("CartPole-v1").table())
        dataset_id = site.json("dataset", "upload", path)["id"]
        manifest = json.loads(s3.files.cat(f"{url}/datasets/{dataset_id}/manifest.json"))
        assert (manifest["format_version"], len(s3.files.find(url))) == (1, 2)
        # In a process of its own, since an S3 client reads its settings from the environment.
        command = [sys.executable, "-c", LOAD, url, dataset_id]
        subprocess.run(command, env=site.environment, cwd=pytestconfig.rootpath, check=True)
        site.cli("dataset", "delete", dataset_id)
        assert not any(dataset_id in key for key in s3.files.find(url))

        site.environment["AWS_SECRET_ACCESS_KEY"] = "a-wrong-secret"
        refusal = site.cli("dataset", "upload", path, code=1).stderr
        assert "the dataset could not be stored" in refusal
        assert "a-wrong-secret" not in refusal
        assert site.json("dataset", "list")["items"] == []
    finally:
        s3.close()
