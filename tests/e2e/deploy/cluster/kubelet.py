"""Simulates one node: its kubelet, its volumes and the cluster's DNS. All Pods share loopback.

Of the probes, only readiness probes run. An "image" is a set of environment variables.
"""

import signal
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx

from harness.servers import LOOPBACK
from tests.e2e.deploy.cluster.container import Container

NODE = "node-0"
_PAUSE_SECONDS = 0.2


class Kubelet:
    def __init__(self, cluster, folder, images, image_files):
        self.cluster, self.folder = cluster, folder
        self.images, self.image_files = images, image_files
        self.hosts = folder / "hosts"
        self.hosts.touch()
        self.containers = {}  # by Pod name, ended ones included
        self.abandoned = set()  # Pods left unreported and running, as if their node died
        self._pods = {}
        self._threads = {}
        self._is_closed = False
        self._server = ThreadingHTTPServer((LOOPBACK, 0), _Logs)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(cluster.certificate, cluster.key)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._server.containers = self.containers
        self._register()
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._loop = threading.Thread(target=self._follow, daemon=True)
        self._loop.start()

    def close(self):
        self._is_closed = True
        self._loop.join()
        self._pods = {}
        for thread in self._threads.values():
            thread.join()
        self._server.shutdown()

    def _register(self):
        room = {"cpu": "16", "memory": "32Gi", "pods": "110", "nvidia.com/gpu": "2"}
        labels = {"kubernetes.io/hostname": NODE, "pool": "research"}
        self.cluster.add_node({"name": NODE, "labels": labels}, room, self._server.server_port)

    def _follow(self):
        while not self._is_closed:
            pods = self.cluster.get("/api/v1/pods", fieldSelector=f"spec.nodeName={NODE}")["items"]
            self._pods = {pod["metadata"]["uid"]: pod for pod in pods}
            self._publish_names(pods)
            self._provide_volumes()
            for uid in self._pods.keys() - self._threads.keys():
                self._threads[uid] = threading.Thread(target=self._run_pod, args=[self._pods[uid]])
                self._threads[uid].start()
            time.sleep(_PAUSE_SECONDS)

    def _publish_names(self, pods):
        """Adds to the hosts file the DNS names of Services, and of the Pods that they select."""
        names = {"localhost"}
        for service in self.cluster.get("/api/v1/services")["items"]:
            name, namespace = (service["metadata"][key] for key in ("name", "namespace"))
            selector = service["spec"].get("selector", {"selects": "nothing"})
            for pod in pods:
                if selector.items() <= pod["metadata"].get("labels", {}).items():
                    names.add(name)
                    if service["spec"]["clusterIP"] == "None" and pod["spec"]["subdomain"] == name:
                        names.add(f"{pod['spec']['hostname']}.{name}.{namespace}.svc")
        known = {line.split()[1] for line in self.hosts.read_text().splitlines()}
        with self.hosts.open("a") as hosts:
            hosts.writelines(f"{LOOPBACK} {name}\n" for name in names - known)

    def _provide_volumes(self):
        for claim in self.cluster.get("/api/v1/persistentvolumeclaims")["items"]:
            folder = self.folder / f"volume-{claim['metadata']['uid']}"
            if not folder.exists():
                folder.mkdir()
                spec = {
                    "capacity": claim["spec"]["resources"]["requests"],
                    "accessModes": claim["spec"]["accessModes"],
                    "claimRef": {
                        key: claim["metadata"][key] for key in ("namespace", "name", "uid")
                    },
                    "hostPath": {"path": str(folder)},
                }
                volume = {"metadata": {"name": folder.name}, "spec": spec}
                self.cluster.create("/api/v1/persistentvolumes", volume)

    def _run_pod(self, pod):
        uid, image = pod["metadata"]["uid"], pod["spec"]["containers"][0]["image"]
        if image in self.images:
            ending = self._run_container(pod, self.images[image])
            if pod["spec"]["restartPolicy"] == "Always":
                while self._is_wanted(uid):
                    time.sleep(1)
                    ending = self._run_container(pod, self.images[image])
            self._report(pod, "Failed" if ending["exitCode"] else "Succeeded", terminated=ending)
        else:
            waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
            self._report(pod, "Pending", waiting=waiting)
        while self._is_wanted(uid):
            time.sleep(_PAUSE_SECONDS)
        if image not in self.images:
            self._report(pod, "Failed", waiting=waiting)
        if pod["metadata"]["name"] not in self.abandoned and uid in self._pods:
            self.cluster.api.delete(_path(pod), params={"gracePeriodSeconds": 0})

    def _run_container(self, pod, image):
        uid, name = pod["metadata"]["uid"], pod["metadata"]["name"]
        container = self.containers[name] = Container(self, pod, image)
        running = {"startedAt": _now()}
        self._report(pod, "Running", running=running)
        is_ready, told_at = False, None
        while (code := container.exit_code()) is None:
            current = self._pods.get(uid)
            grace = current["metadata"].get("deletionGracePeriodSeconds") if current else 0
            if grace is None and not is_ready and (is_ready := _passes_probe(container)):
                self._report(pod, "Running", is_ready=True, running=running)
            elif grace is not None and told_at is None:
                told_at = time.monotonic()
                container.signal(signal.SIGTERM)
            elif grace is not None and time.monotonic() > told_at + grace:
                container.signal(signal.SIGKILL)
            time.sleep(_PAUSE_SECONDS)
        container.reader.join()
        reason = "OOMKilled" if container.was_oom_killed else "Error" if code else "Completed"
        return {"exitCode": code, "reason": reason, **running, "finishedAt": _now()}

    def _is_wanted(self, uid):
        pod = self._pods.get(uid)
        return pod is not None and "deletionTimestamp" not in pod["metadata"]

    def _report(self, pod, phase, is_ready=False, **state):
        if pod["metadata"]["name"] in self.abandoned or self._is_closed:
            return
        [container] = pod["spec"]["containers"]
        described = {key: container[key] for key in ("name", "image")}
        described |= {"state": state, "ready": is_ready, "restartCount": 0, "imageID": ""}
        ready = {"type": "Ready", "status": str(is_ready), "lastTransitionTime": _now()}
        status = {"phase": phase, "conditions": [ready], "containerStatuses": [described]}
        response = self.cluster.patch(f"{_path(pod)}/status", {"status": status})
        assert response.is_success or response.status_code == 404, response.text


class _Logs(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        container = self.server.containers[url.path.split("/")[3]]
        assert "timestamps=true" in url.query and "follow=true" in url.query
        self.send_response(200)
        self.end_headers()
        sent, goes_on = 0, True
        with suppress(OSError):
            while goes_on:
                goes_on, lines = container.reader.is_alive(), container.lines[sent:]
                self.wfile.write(b"".join(lines))
                sent += len(lines)
                time.sleep(_PAUSE_SECONDS * goes_on)

    def log_message(self, *_):
        pass


def _passes_probe(container):
    match container.spec.get("readinessProbe"):
        case {"httpGet": {"path": path, "port": name}}:
            [port] = [p["containerPort"] for p in container.spec["ports"] if p["name"] == name]
            with suppress(httpx.TransportError):
                return httpx.get(f"http://{LOOPBACK}:{port}{path}", trust_env=False).is_success
            return False
        case {"exec": {"command": command}}:
            result = subprocess.run(command, env=container.environment, capture_output=True)
            return result.returncode == 0
    return True


def _path(pod):
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
