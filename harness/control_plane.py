"""A real etcd, API server, controller manager and scheduler, on loopback."""

import json
import secrets
import ssl
import subprocess
from contextlib import suppress
from datetime import datetime

import httpx

from harness.programs import program
from harness.servers import LOOPBACK, free_ports, self_signed
from harness.site import until

_CONTROLLERS = (
    "job,garbagecollector,serviceaccount,namespace,ttl-after-finished,deployment,replicaset,"
    "resourcequota,root-ca-cert-publisher,persistentvolume-binder,pvc-protection,pv-protection"
)
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "users": ["audited"]}],
}


class ControlPlane:
    """`kubeconfig` is the administrator's. Requests with `audited_kubeconfig` are recorded."""

    def __init__(self, folder):
        self.folder = folder
        self.certificate, self.key = self_signed(folder)
        self.kubeconfig, self.audited_kubeconfig = folder / "kubeconfig", folder / "audited"
        self.processes = {}
        self.port, client_port, peer_port = free_ports(3)
        token, url = secrets.token_hex(16), f"https://{LOOPBACK}:{self.port}"
        self.api = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=self.certificate),
            trust_env=False,
            timeout=120,
        )
        self._add_user("admin", token, url, self.kubeconfig)
        self._add_user("audited", secrets.token_hex(16), url, self.audited_kubeconfig)
        (folder / "audit-policy").write_text(json.dumps(_AUDIT_POLICY))
        etcd, peer = (f"http://{LOOPBACK}:{port}" for port in (client_port, peer_port))
        self._etcd = etcd
        self._start(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
        )
        self._start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address=LOOPBACK,
            advertise_address=LOOPBACK,
            secure_port=self.port,
            endpoint_reconciler_type="none",
            authorization_mode="RBAC",
            enable_admission_plugins="OwnerReferencesPermissionEnforcement",
            token_auth_file=folder / "tokens",
            tls_cert_file=self.certificate,
            tls_private_key_file=self.key,
            service_account_key_file=self.certificate,
            service_account_signing_key_file=self.key,
            service_account_issuer=url,
            service_cluster_ip_range="10.96.0.0/16",
            audit_policy_file=folder / "audit-policy",
            audit_log_path=folder / "audit.log",
        )
        until(self._is_ready)
        alone = {"kubeconfig": self.kubeconfig, "secure_port": 0, "leader_elect": "false"}
        alone |= {"kube_api_qps": 200, "kube_api_burst": 200}  # the default makes 20 Pods a second
        self._start(
            "kube-controller-manager",
            **alone,
            root_ca_file=self.certificate,
            service_account_private_key_file=self.key,
            controllers=_CONTROLLERS,
        )
        self._start("kube-scheduler", **alone)

    def get(self, path, **parameters):
        return self.api.get(path, params=parameters).raise_for_status().json()

    def create(self, path, body):
        response = self.api.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def patch(self, path, body):
        kind = {"Content-Type": "application/strategic-merge-patch+json"}
        return self.api.patch(path, content=json.dumps(body), headers=kind)

    def add_node(self, metadata, room, kubelet_port):
        """Registers a ready node with no taints, whose kubelet listens on loopback."""
        status = {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        }
        self.create("/api/v1/nodes", {"metadata": metadata, "status": status})
        untainted = {"spec": {"taints": None}}
        self.patch(f"/api/v1/nodes/{metadata['name']}", untainted).raise_for_status()

    def audited_requests(self, namespace):
        """When the API server received each request for this namespace, as Unix times."""
        *lines, _unfinished = (self.folder / "audit.log").read_text().split("\n")
        return [
            datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp()
            for entry in map(json.loads, lines)
            if entry.get("objectRef", {}).get("namespace") == namespace
        ]

    def compact(self):
        """Drops etcd's history, as the API server does every five minutes."""
        body = {"revision": self.get("/api/v1/namespaces")["metadata"]["resourceVersion"]}
        httpx.post(f"{self._etcd}/v3/kv/compaction", json=body, trust_env=False).raise_for_status()

    def run(self, name, *arguments, check=True):
        """Runs kubectl or helm as the cluster's administrator."""
        command = [program(name), "--kubeconfig", self.kubeconfig, *map(str, arguments)]
        environment = {"HOME": str(self.folder)}
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def close(self):
        self.api.close()
        for process in self.processes.values():
            process.kill()
            process.wait()

    def _add_user(self, name, token, url, kubeconfig):
        with (self.folder / "tokens").open("a") as tokens:
            tokens.write(f"{token},{name},{name},system:masters\n")
        cluster = {"server": url, "certificate-authority": str(self.certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        kubeconfig.touch(mode=0o600)
        kubeconfig.write_text(json.dumps(config))

    def _start(self, name, **flags):
        arguments = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [program(name), *arguments], stdout=log, stderr=log, env={}
            )

    def _is_ready(self):
        assert all(p.poll() is None for p in self.processes.values()), f"see {self.folder}"
        with suppress(httpx.TransportError):
            return self.api.get("/readyz").is_success
