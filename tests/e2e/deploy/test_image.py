import json
import re
import shutil
import tomllib

import pytest

from harness import CHECKOUT
from harness.site import USER_CODE, tiny_spec
from replayforge.service.host.private_redis import VALKEY_VERSION
from tests.e2e.deploy.buildah import Buildah, install_tools, output_of

pytestmark = pytest.mark.timeout(1800)  # the first test builds the image

UV = CHECKOUT / ".tools/bin/uv"
VERSION = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    """The image, with a package of environments added as the manual says."""
    package = tmp_path_factory.mktemp("my_envs")
    manual = (CHECKOUT / "docs/containers.md").read_text()
    (package / "Dockerfile").write_text(re.search("```dockerfile\n(.*?)```", manual, re.S)[1])
    (package / "pyproject.toml").write_text('[project]\nname = "my-envs"\nversion = "1"\n')
    shutil.copy(USER_CODE / "workers.py", package / "my_envs.py")

    install_tools()
    buildah = Buildah(tmp_path_factory.mktemp("buildah"), UV)
    try:
        buildah.bootstrap("localhost/base")
        base = "--build-arg=BASE_IMAGE=localhost/base"
        buildah.build(f"localhost/replayforge:{VERSION}", CHECKOUT, base)
        buildah.build("localhost/my-envs", package)
        yield buildah.container("localhost/my-envs")
    finally:
        buildah.close()


def test_the_image_trains_on_an_added_package_as_non_root_and_offline(container):
    spec = tiny_spec() | {"env": {"id": "my_envs:Switch-v0"}}
    (container.root / "data/spec.json").write_text(json.dumps(spec))

    experiment = json.loads(container.run("run", "/data/spec.json", "--json"))

    assert experiment["state"] == "succeeded"
    assert experiment["progress"]["updates"] > 0
    [policy] = (container.root / "data").rglob("policies/best.zip")
    assert policy.stat().st_uid == 10001


def test_the_image_holds_the_locked_packages_and_no_development_tools(container):
    listing = json.loads(container.run("list", "--format=json", entrypoint="pip"))
    installed = {re.sub("[_.]", "-", p["name"].lower()): p["version"] for p in listing}
    lock = tomllib.loads((CHECKOUT / "uv.lock").read_text())
    locked = {(package["name"], package["version"]) for package in lock["package"]}

    of_venv = {"pip", "setuptools"}
    assert {name for name, _ in installed.items() - locked} <= of_venv | {"my-envs"}
    assert not installed.keys() & {"pytest", "mypy", "uv"}
    container.run("-c", "import kubernetes, psycopg, s3fs", entrypoint="python")
    assert f"v={VALKEY_VERSION} " in container.run("--version", entrypoint="valkey-server")


def test_the_image_finds_the_examples(container):
    assert "CartPole-v1" in container.run("validate", "examples/cartpole.yaml", "--spec-only")


def test_the_cuda_variant_resolves_from_the_lock():
    extras = ["--extra=postgres", "--extra=s3", "--extra=cuda"]
    listing = output_of(UV, "export", "--locked", "--no-dev", "--no-hashes", *extras, cwd=CHECKOUT)
    for library in ("cudnn", "cublas", "nccl", "cuda-nvcc"):
        assert re.search(f"^nvidia-{library}[-a-z0-9]*==", listing, re.M), library
