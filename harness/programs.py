"""The programs that tests and the cluster benchmark run, from conda-forge or from Debian."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from replayforge.service.host import conda_forge

_PACKAGES = {
    "bwrap": ("bubblewrap", "0.11.1"),
    "docker-compose": ("docker-compose", "5.5.1"),
    "etcd": ("etcd", "3.4.16"),
    "helm": ("kubernetes-helm", "4.2.0"),
    "kubectl": ("kubernetes-client", "1.34.3"),
    "kube-apiserver": ("kubernetes-server", "1.34.3"),
    "kube-controller-manager": ("kubernetes-server", "1.34.3"),
    "kube-scheduler": ("kubernetes-server", "1.34.3"),
}


def program(name):
    package, version = _PACKAGES[name]
    return conda_forge.install(f"{package}-{version}", [f"{package} =={version}"]) / "bin" / name


def debian_programs(*names):
    """Their paths. Those not on PATH are installed with apt, which needs root."""
    with FileLock(Path(tempfile.gettempdir(), f"replayforge-apt-{os.getuid()}.lock")):
        if missing := [name for name in names if not shutil.which(name)]:
            apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-oDPkg::Lock::Timeout=120"]
            subprocess.run([*apt, "update"])  # may fail for sources that are not needed
            install = ["install", "--yes", "--no-install-recommends", *missing]
            subprocess.run([*apt, *install], check=True)
    return [shutil.which(name) for name in names]


def install_all():
    for name in _PACKAGES:
        program(name)
