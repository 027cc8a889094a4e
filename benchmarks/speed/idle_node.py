"""A node of the real control plane that reports its Pods as running, and runs nothing."""

import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.control_plane import ControlPlane
from harness.servers import LOOPBACK

_NAME = "idle"


class IdleNode:
    def __init__(self, cluster: ControlPlane) -> None:
        self._cluster = cluster
        self._is_closed = is_closed = threading.Event()

        class SilentLog(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200)
                self.end_headers()
                is_closed.wait()

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer((LOOPBACK, 0), SilentLog)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(cluster.certificate, cluster.key)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        room = {"cpu": "2000", "memory": "2000Gi", "pods": "2000"}
        cluster.add_node({"name": _NAME}, room, self._server.server_port)

    def start_pods(self, namespace: str) -> None:
        selector = f"spec.nodeName={_NAME},status.phase=Pending"
        pods = self._cluster.get(f"/api/v1/namespaces/{namespace}/pods", fieldSelector=selector)
        state = {"running": {"startedAt": "2026-01-01T00:00:00Z"}}
        container = {"name": "worker", "image": "none", "imageID": "", "state": state}
        container |= {"ready": True, "restartCount": 0}
        for pod in pods["items"]:
            status = {"phase": "Running", "containerStatuses": [container]}
            self._report(namespace, pod["metadata"]["name"], status)

    def end_pod(self, namespace: str, pod: str, phase: str) -> None:
        self._report(namespace, pod, {"phase": phase})

    def close(self) -> None:
        self._is_closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _report(self, namespace: str, pod: str, status: dict[str, object]) -> None:
        path = f"/api/v1/namespaces/{namespace}/pods/{pod}/status"
        self._cluster.patch(path, {"status": status}).raise_for_status()
