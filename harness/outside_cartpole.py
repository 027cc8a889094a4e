"""Trains the JavaScript example over HTTP, and kills an actor and the controller on the way."""

import os
import signal
import subprocess
from typing import Any

from harness import CHECKOUT
from harness.servers import free_ports
from harness.site import Site, reach, worker
from replayforge import Client
from replayforge.api_schema.parsing.documents import parse_document
from replayforge.service.host import conda_forge
from replayforge.service.host.data_folder import DataFolder

EXAMPLE = CHECKOUT / "examples" / "external"
SPEC = parse_document((EXAMPLE / "outside_cartpole.yaml").read_bytes())
NODE_VERSION = "22"


def start_simulator(url: str, token: str, experiment: str) -> subprocess.Popen:
    node = conda_forge.install(f"nodejs-{NODE_VERSION}", [f"nodejs {NODE_VERSION}.*"]) / "bin/node"
    return subprocess.Popen(
        [node, EXAMPLE / "cartpole.mjs", experiment],
        env={"REPLAYFORGE_URL": url, "REPLAYFORGE_TOKEN": token},
        stdout=subprocess.PIPE,
        text=True,
    )


def train_across_kills(site: Site, spec: dict[str, Any]) -> tuple[Client, dict[str, Any]]:
    """Returns the client and the succeeded experiment. The simulator must end by itself."""
    [port] = free_ports(1)
    controller = site.start("serve", "--port", port, output=None)
    client = site.client_of(controller)
    id_ = client.submit(spec)["id"]
    simulator = start_simulator(
        f"http://127.0.0.1:{port}", DataFolder(site.data).token() or "", id_
    )
    try:
        found = reach(client, id_, lambda x: x["progress"]["env_steps"] > 1500)
        os.kill(worker(found, "actor")["pid"], signal.SIGKILL)
        found = reach(client, id_, lambda x: worker(x, "actor")["restarts"])
        steps = found["progress"]["env_steps"]
        reach(client, id_, lambda x: x["progress"]["env_steps"] > steps + 200)
        controller.kill()
        controller.wait()
        client = site.client_of(site.start("serve", "--port", port, output=None))
        output, _ = simulator.communicate(timeout=1200)
    finally:
        simulator.kill()
    assert simulator.returncode == 0 and "trying again" in output, output
    return client, reach(client, id_, lambda x: x["state"] == "succeeded")
