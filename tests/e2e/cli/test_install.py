"""The package as users install it, used outside the checkout."""

import subprocess
import sys
import sysconfig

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
    assert site.json("run", site.spec_file(tiny_spec()))["state"] == "succeeded"
