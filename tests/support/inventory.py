"""The worked example, installed as its user would."""

import subprocess
import sys

from harness import CHECKOUT

EXAMPLE = CHECKOUT / "examples/inventory"
SPEC = EXAMPLE / "shop.yaml"


def with_inventory(site):
    packages = site.root / "packages"
    install = ["pip", "install", "--quiet", "--python", sys.executable, "--target", packages]
    subprocess.run([CHECKOUT / ".tools/bin/uv", *install, EXAMPLE], check=True)
    site.environment["PYTHONPATH"] = str(packages)
    return site
