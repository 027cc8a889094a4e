"""Keeps the port between replicas on one machine away from the network.

TensorFlow's gRPC server runs any operation for anyone, and listens on every interface whatever
host TF_CONFIG names. It has no setting for this, so its socket is tied to the loopback device as
soon as it opens.
"""

import ipaddress
import logging
import os
import socket
import sys
import threading
import time

import psutil

from replayforge._exchange.messages import ExitCode
from replayforge._workers.errors import DevicesMissing

log = logging.getLogger(__name__)


def confine_when_open(port: int) -> None:
    """Returns at once, since TensorFlow opens the port and then waits for the other replicas."""
    if sys.platform != "linux":
        raise DevicesMissing("several learner replicas on one machine need Linux")
    threading.Thread(target=_confine_or_exit, args=(port,), daemon=True).start()


def _confine_or_exit(port: int) -> None:
    try:
        confine(port)
    except OSError as error:
        log.error("could not keep the replicas' port %d off the network: %s", port, error)
        os._exit(ExitCode.UNRECOVERABLE)


def confine(port: int) -> None:
    def sockets(status: str) -> list:
        connections = psutil.Process().net_connections("tcp")
        return [c for c in connections if c.laddr.port == port and c.status == status]

    while not sockets(psutil.CONN_LISTEN):
        time.sleep(0.001)
    for listening in sockets(psutil.CONN_LISTEN):
        with socket.socket(fileno=os.dup(listening.fd)) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    for accepted in sockets(psutil.CONN_ESTABLISHED):
        if not ipaddress.ip_address(accepted.raddr.ip.removeprefix("::ffff:")).is_loopback:
            raise ConnectionError(f"{accepted.raddr.ip} connected to it first")
