"""SIGTERM during start-up. As PID 1 of a container, a process ignores unhandled signals."""

import os
import shutil
import subprocess
import sys

import psutil
import pytest

from replayforge.api_schema.status import Role
from replayforge.protocol.control import START_OF_REPORTS
from replayforge.protocol.messages import Assignment, ExitCode, WorkerId
from tests.support.redis_runs import SPEC, open_run

pytestmark = pytest.mark.reliability
NAMESPACE = ["unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child"]
# A sitecustomize module that blocks the import of pydantic until standard input is closed.
HOLD_IMPORTS = """
import os, sys

class Hold:
    def find_spec(self, name, *_):
        if name == "pydantic":
            print(os.getpid(), flush=True)
            sys.stdin.read()

sys.meta_path.insert(0, Hold())
"""


def exit_code_after_early_sigterm(arguments, folder, **variables):
    if not shutil.which("unshare") or subprocess.run([*NAMESPACE, "true"]).returncode:
        pytest.skip("PID namespaces are unavailable")
    (folder / "sitecustomize.py").write_text(HOLD_IMPORTS)
    with subprocess.Popen(
        [*NAMESPACE, sys.executable, *arguments],
        env=os.environ | variables | {"PYTHONPATH": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        try:
            assert process.stdout.readline() == b"1\n"
            psutil.Process(process.pid).children()[0].terminate()
            process.communicate(timeout=120)
        finally:
            process.kill()
    return process.returncode


def test_a_worker_that_is_stopped_during_its_imports_leaves_in_good_order(own_redis, tmp_path):
    control, worker = open_run(own_redis), WorkerId("run", Role.PROBE, 0, 1)
    control.assign(worker, Assignment(spec=SPEC))
    urls = {"REPLAYFORGE_REDIS_URL": own_redis.url, "REPLAYFORGE_ARTIFACTS_URL": str(tmp_path)}
    code = exit_code_after_early_sigterm(worker.arguments(), tmp_path, **urls)
    assert code == ExitCode.INTERRUPTED
    assert [report.kind for _, report in control.reports_after(START_OF_REPORTS)] == ["left"]


def test_a_controller_that_is_stopped_during_its_imports_ends(tmp_path):
    command = ["-m", "replayforge", "serve", "--port", "0"]
    assert exit_code_after_early_sigterm(command, tmp_path) == 143
