"""A run on a test's own Redis server, with no worker processes."""

from harness.site import tiny_spec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.protocol.control import RunControl
from replayforge.protocol.messages import Assignment, Counters, EventReport, WorkerId
from replayforge.workers.transport.connection import connect_worker
from replayforge.workers.transport.control_link import ControlLink

SPEC = ExperimentSpec.model_validate(tiny_spec())

NOTE = EventReport(level="info", reason="r", message="m")


def open_run(server, run="run"):
    control = RunControl(server.client, run)
    control.open(Counters(), lease_seconds=600)
    return control


def new_link(server, attempt=1):
    worker = WorkerId("run", Role.ACTOR, 0, attempt)
    RunControl(server.client, "run").assign(worker, Assignment(spec=SPEC))
    return ControlLink(connect_worker(server.url), worker)
