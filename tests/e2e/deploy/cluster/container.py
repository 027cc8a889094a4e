"""A Pod's one container as a process under bubblewrap, with its variables, volumes and user."""

import base64
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime

import psutil

from harness import CHECKOUT
from harness.programs import program

_SYSTEM = ("/bin", "/etc", "/lib", "/lib64", "/sys", "/usr")
_REFERENCE = re.compile(r"\$\$|\$\((\w+)\)")


class Container:
    def __init__(self, kubelet, pod, image):
        """`image` holds the variables that an image would bring, PATH among them."""
        self._kubelet, self._pod = kubelet, pod
        self._namespace = f"/api/v1/namespaces/{pod['metadata']['namespace']}"
        [self.spec] = pod["spec"]["containers"]
        self.environment = image | self._service_links() | self._own_variables()
        self.lines = []
        self.was_oom_killed = False
        words = [*self.spec["command"], *self.spec.get("args", [])]
        self._process = subprocess.Popen(
            [program("bwrap"), *self._sandbox(), *(_expand(w, self.environment) for w in words)],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def exit_code(self):
        """None while the container runs. Also kills a container that is past its memory limit."""
        limit = self.spec.get("resources", {}).get("limits", {}).get("memory")
        if limit and self._process.poll() is None:
            with suppress(psutil.Error):
                used = sum(process.memory_info().rss for process in self._processes())
                if used > int(limit[:-2]) * {"Mi": 2**20, "Gi": 2**30}[limit[-2:]]:
                    self.was_oom_killed = True
                    self.signal(signal.SIGKILL)
        return self._process.poll()

    def signal(self, number):
        with suppress(psutil.Error, IndexError):
            self._processes()[0].send_signal(number)

    def _processes(self):
        return psutil.Process(self._process.pid).children(recursive=True)

    def _read(self):
        for line in self._process.stdout:
            self.lines.append(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}000Z ".encode() + line)

    def _get(self, path):
        return self._kubelet.cluster.get(f"{self._namespace}/{path}")

    def _service_links(self):
        port = str(self._kubelet.cluster.port)
        links = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": port}
        for service in self._get("services")["items"]:
            if self._pod["spec"]["enableServiceLinks"] and (ports := service["spec"].get("ports")):
                name = service["metadata"]["name"].upper().replace("-", "_")
                links[f"{name}_PORT"] = f"tcp://{service['spec']['clusterIP']}:{ports[0]['port']}"
        return links

    def _own_variables(self):
        values = {}
        for variable in self.spec.get("env", []):
            match variable.get("valueFrom"):
                case {"secretKeyRef": {"name": name, "key": key}}:
                    value = base64.b64decode(self._get(f"secrets/{name}")["data"][key]).decode()
                case {"fieldRef": {"fieldPath": path}}:
                    kind, key = re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", path).groups()
                    value = self._pod["metadata"][kind][key]
                case None:
                    value = _expand(variable.get("value", ""), values)
            values[variable["name"]] = value
        return values

    def _sandbox(self):
        spec, kubelet = self._pod["spec"], self._kubelet
        words = ["--unshare-user", "--unshare-pid", "--as-pid-1", "--die-with-parent"]
        words += ["--uid", spec["securityContext"]["runAsUser"], "--proc", "/proc", "--dev", "/dev"]
        volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
        for mount in self.spec.get("volumeMounts", []):
            words += ["--bind", self._volume(volumes[mount["name"]]), mount["mountPath"]]
        for path in (*_SYSTEM, sys.base_prefix, sys.prefix, CHECKOUT, *kubelet.image_files):
            words += ["--ro-bind-try", path, path]
        words += ["--ro-bind", kubelet.hosts, "/etc/hosts", "--chdir", "/"]
        if self.spec["securityContext"].get("readOnlyRootFilesystem"):
            words += ["--remount-ro", "/"]
        return map(str, words)

    def _volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            name = self._get(f"persistentvolumeclaims/{claim['claimName']}")["spec"]["volumeName"]
            return self._kubelet.folder / name
        folder = self._kubelet.folder / self._pod["metadata"]["uid"] / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        if "projected" in volume:  # the service account's token
            account = self._pod["spec"]["serviceAccountName"]
            path = f"{self._namespace}/serviceaccounts/{account}/token"
            token = self._kubelet.cluster.create(path, {"spec": {}})["status"]["token"]
            (folder / "token").write_text(token)
            (folder / "ca.crt").write_text(
                self._get("configmaps/kube-root-ca.crt")["data"]["ca.crt"]
            )
        elif secret := volume.get("secret"):
            stored = self._get(f"secrets/{secret['secretName']}")["data"]
            for item in secret["items"]:
                (folder / item["path"]).write_bytes(base64.b64decode(stored[item["key"]]))
        else:
            assert "emptyDir" in volume, volume
        return folder


def _expand(text, values):
    return _REFERENCE.sub(lambda found: values.get(found[1], found[0]) if found[1] else "$", text)
