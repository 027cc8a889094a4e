"""Builds and runs images without an engine or a registry. Needs root on Debian."""

import json
import os
import re
import shutil
import ssl
import subprocess
from pathlib import Path

from harness.programs import debian_programs, program

_DEBIAN = "bookworm"
_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout.strip()


def install_tools():
    debian_programs("buildah", "mmdebstrap")


class Buildah:
    """Runs buildah, with all its storage in `folder`."""

    def __init__(self, folder, uv):
        self._folder, self._uv = folder, uv
        self._command = ["env", "BUILDAH_ISOLATION=chroot", f"TMPDIR={folder}", "buildah"]
        self._command += ["--root", folder / "root", "--runroot", folder / "run"]

    def __call__(self, *arguments):
        return output_of(*self._command, *arguments)

    def close(self):
        self("rm", "--all")
        shutil.rmtree(self._folder)

    def bootstrap(self, tag):
        """Makes a base image of Debian with Python, which uses this machine's package mirrors."""
        listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
        mirrors = output_of(*listing, f"Release: {_DEBIAN}").split()[:1]
        container = self("from", "scratch")
        packages = "--include=python3,python3-venv,ca-certificates"
        root = self._folder / "debian"
        options = ["--variant=minbase", "--dpkgopt=force-unsafe-io", packages]
        output_of("mmdebstrap", *options, _DEBIAN, root, *mirrors)
        self("copy", container, root, "/")
        self("config", *[f"--env={pair}" for pair in self._variables()], container)
        self("commit", "--rm", container, tag)

    def build(self, tag, context, *arguments):
        """Builds an image with this machine's CA bundle, uv cache and proxy settings."""
        bundle = ssl.get_default_verify_paths().cafile or _CA_BUNDLE
        options = ["--volume", f"{Path(bundle).resolve()}:{_CA_BUNDLE}:ro"]
        options += ["--volume", f"{output_of(self._uv, 'cache', 'dir')}:/root/.cache/uv"]
        self("build", "--pull-never", *options, *arguments, "--tag", tag, context)

    def container(self, tag):
        config = json.loads(self("inspect", "--type=image", tag))["OCIv1"]["config"]
        return Container(Path(self("mount", self("from", "--pull-never", tag))), config)

    def _variables(self):
        yield from (f"SSL_CERT_FILE={_CA_BUNDLE}", f"PIP_CERT={_CA_BUNDLE}")
        listing = output_of(self._uv.with_name("pip"), "config", "list")
        for index in re.findall(r"\.index-url='(.*)'", listing)[:1]:
            yield f"PIP_INDEX_URL={index}"
        for name in {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & os.environ.keys():
            yield f"{name}={os.environ[name]}"


class Container:
    """Runs an image's entry point as its user, with a read-only root and only loopback."""

    def __init__(self, root, config):
        self.root, self.config = root, config

    def run(self, *arguments, entrypoint=None):
        user, group = self.config["User"].split(":")
        return output_of(
            *[program("bwrap"), "--unshare-net", "--unshare-pid", "--die-with-parent"],
            *["--ro-bind", self.root, "/", "--bind", self.root / "data", "/data"],
            *["--dev", "/dev", "--proc", "/proc"],
            *["--perms", "1777", "--tmpfs", "/tmp", "--perms", "1777", "--tmpfs", "/dev/shm"],
            *["--chdir", self.config["WorkingDir"]],
            *["setpriv", "--reuid", user, "--regid", group, "--clear-groups"],
            *([entrypoint] if entrypoint else self.config["Entrypoint"]),
            *arguments,
            env=dict(pair.split("=", 1) for pair in self.config["Env"]) | {"HOME": "/tmp"},
        )
