"""Runs these tests in a network namespace that has only loopback: `python -m tests.deploy.cluster`.

Pods listen on every interface, as they do on a cluster, and nothing else may reach them.
"""

import os
import sys

from replayforge._service.private_redis import cached_valkey
from tests.deploy.programs import install_all, program

install_all()
cached_valkey()
sandbox = "--dev-bind / / --proc /proc --unshare-user --unshare-net --unshare-pid --die-with-parent"
pytest = [sys.executable, "-m", "pytest", "tests/deploy/cluster", *sys.argv[1:]]
os.execv(program("bwrap"), ["bwrap", *sandbox.split(), *pytest])
