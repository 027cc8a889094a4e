"""Keeps the gRPC port between learner replicas on one machine off the network.

TensorFlow's gRPC server runs any operation for anyone, and listens on every interface whatever
host TF_CONFIG names. It has no setting for this. Replicas have a network namespace of their own
where the system allows one, but Docker and Ubuntu by default do not.
"""

import errno
import ipaddress
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil

from replayforge.workers.runtime.errors import DevicesMissing


@contextmanager
def loopback_only(port: int) -> Iterator[None]:
    """Binds the server that the `with` block starts to the loopback device.

    The block opens the port, and then holds the GIL until every replica has joined. Meanwhile,
    sockets that never accept listen on the machine's other addresses. Linux routes connections to
    those sockets in preference to the server's wildcard socket.
    """
    if sys.platform != "linux":
        raise DevicesMissing("several learner replicas on one machine need Linux")
    os.environ["TF_GRPC_REUSE_PORT"] = "true"
    with ExitStack() as blockers:
        for family, address in _external_addresses(port):
            try:
                blockers.enter_context(
                    socket.create_server(address, family=family, reuse_port=True)
                )
            except OSError as error:
                if error.errno != errno.EADDRNOTAVAIL:  # an unavailable address is unreachable too
                    raise
        yield
        wildcards = [("::", port), ("0.0.0.0", port)]
        for connection in psutil.Process().net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN and connection.laddr in wildcards:
                with socket.socket(fileno=os.dup(connection.fd)) as listener:
                    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


def _external_addresses(port: int) -> set[tuple[socket.AddressFamily, tuple]]:
    hosts = [
        entry.address
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
        and not ipaddress.ip_address(entry.address).is_loopback
    ]
    found = (socket.getaddrinfo(host, port, flags=socket.AI_NUMERICHOST)[0] for host in hosts)
    return {(family, address) for family, _, _, _, address in found}
