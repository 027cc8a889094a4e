"""Runs the cluster tests in a network namespace that has only loopback.

Pods listen on every interface, as they do on a cluster, and nothing else may reach them.
"""

import os
import sys

from harness.programs import install_all, program
from replayforge.service.host.private_redis import cached_valkey

install_all()
cached_valkey()
# A PID namespace ends every process with the tests. It comes from unshare, since Pods could not
# mount /proc inside one of bubblewrap's.
own_processes = ["unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child"]
own_network = [program("bwrap"), "--dev-bind", "/", "/", "--unshare-net"]
pytest = [sys.executable, "-m", "pytest", "tests/e2e/deploy/cluster", *sys.argv[1:]]
os.execvp("unshare", [*own_processes, *own_network, *pytest])
