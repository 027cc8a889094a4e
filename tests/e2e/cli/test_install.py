"""The package as users install it, used outside the checkout."""

import json
import subprocess
import sys
import sysconfig

import httpx
import pytest

from harness import CHECKOUT
from harness.site import tiny_spec


def uv(*arguments):
    subprocess.run([CHECKOUT / ".tools/bin/uv", "--quiet", *arguments], check=True)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.exhaustive)])
def test_an_installed_package_trains(site, source):
    requirement = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        uv("build", CHECKOUT, "--out-dir", site.root)  # by way of the source distribution
        [requirement] = site.root.glob("*.whl")
    venv = site.root / "venv"
    uv("venv", venv, "--python", sys.executable)
    uv("pip", "install", "--python", venv, "--no-deps", requirement)
    [packages] = venv.glob("lib/*/site-packages")
    assert {path.name for path in packages.glob("*/") if "replayforge" not in path.name} <= {
        "__pycache__"
    }
    # Borrow the dependencies. Nested .pth files are not read, so the checkout cannot be imported.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    site.command = [venv / "bin/replayforge"]
    process = site.start("run", site.spec_file(tiny_spec()), "--json")
    printed = next(line for line in process.stderr if line.startswith("Web page: "))
    assert "ticket" not in printed  # since this is no terminal
    token = {"Authorization": f"Bearer {(site.data / 'token').read_text()}"}
    with httpx.Client(base_url=printed.split()[2].partition("#")[0], timeout=60) as http:
        assert "web/main.js" in http.get("/").text and http.get("/web/views/run/logs.js").is_success
        assert "CartPole-v1" in http.get("/v1/examples", headers=token).text
    assert json.loads(site.finish(process).stdout)["state"] == "succeeded"
