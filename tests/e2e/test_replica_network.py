"""Learner replicas run in a network namespace, so that other users cannot reach their port."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness.site import reach, tiny_spec
from replayforge.system import network_namespace

MEMBER = """
import ctypes, socket, subprocess, sys
from replayforge.system import network_namespace

network_namespace.join_if_given()
outside = ("localhost", int(sys.argv[1]))
socket.create_connection(outside).close()
child = f"import socket; socket.create_connection({outside})"
subprocess.run([sys.executable, "-c", child], check=True)
native = socket.socket(fileno=ctypes.CDLL(None).socket(socket.AF_INET, socket.SOCK_STREAM, 0))
native.bind(("127.0.0.1", outside[1]))  # this port is in use outside the namespace
"""


@pytest.fixture
def namespace():
    try:
        with network_namespace.create() as descriptors:
            yield descriptors
    except network_namespace.NamespaceRefused as refusal:
        pytest.skip(f"network namespaces are unavailable: {refusal}")


def test_only_native_sockets_are_in_the_namespace(namespace):
    environment = os.environ | {network_namespace.VARIABLE: ",".join(map(str, namespace))}
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = [sys.executable, "-c", MEMBER, str(server.getsockname()[1])]
        subprocess.run(command, env=environment, pass_fds=namespace, check=True)


@pytest.mark.reliability
@pytest.mark.usefixtures("namespace")
def test_replicas_keep_their_port_private_and_say_why_their_gpus_are_unused(site):
    site.environment["CUDA_VISIBLE_DEVICES"] = "98,99"
    _, client = site.serve()
    spec = tiny_spec(env_steps=10**9) | {"learner": {"replicas": 2, "cpus": 1}}
    id_ = client.submit(spec)["id"]
    experiment = reach(client, id_, lambda experiment: experiment["progress"]["updates"])

    for replica in (w for w in experiment["workers"] if w["role"] == "learner"):
        process = psutil.Process(replica["pid"])
        address = json.loads(process.environ()["TF_CONFIG"])["cluster"]["worker"][replica["index"]]
        port = int(address.partition(":")[2])
        tables = Path(f"/proc/{process.pid}/net").glob("tcp*")
        assert any(f":{port:04X} " in table.read_text() for table in tables)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))

    device = experiment["device"]
    assert (device["kind"], device["count"]) == ("cpu", 2)
    assert "the cuda extra" in device["message"]
    assert [e["reason"] for e in client.events(id_) if e["level"] == "warning"] == ["gpu_unused"]
    assert "Device: 2 x CPU. TensorFlow does not find" in site.cli("status", id_).stdout
    client.cancel(id_)
    client.wait(id_)
