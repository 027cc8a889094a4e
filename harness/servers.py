"""Real servers on loopback, for tests that kill, restart or disconnect them."""

import json
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import redis

from harness.site import until
from replayforge.protocol.keys import connect
from replayforge.service.host import conda_forge
from replayforge.service.host.private_redis import find_server

LOOPBACK = "127.0.0.1"
SEAWEEDFS_VERSION = "4.18"


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


class RedisServer:
    """A Redis that keeps its port over restarts, and writes a snapshot only when asked."""

    def __init__(self, folder, password=None, tls=False):
        folder.mkdir(parents=True, exist_ok=True)
        self.snapshot = folder / "dump.rdb"
        [self.port] = free_ports(1)
        options = {"bind": LOOPBACK, "port": self.port, "dir": f'"{folder}"', "save": '""'}
        self.url = f"redis://{f':{password}@' if password else ''}{LOOPBACK}:{self.port}"
        if password:
            options["requirepass"] = password
        if tls:
            certificate, key = self_signed(folder)
            options |= {"port": 0, "tls-port": self.port, "tls-auth-clients": "no"}
            options |= {"tls-cert-file": certificate, "tls-key-file": key}
            self.url = f"{self.url.replace('redis', 'rediss', 1)}?ssl_ca_certs={certificate}"
        self._config = folder / "redis.conf"
        self._config.write_text("".join(f"{name} {value}\n" for name, value in options.items()))
        self.client = connect(self.url, retries=1)
        self.start()

    def start(self):
        self._process = subprocess.Popen([find_server(), self._config], stdout=subprocess.DEVNULL)
        until(self._answers)

    def close(self):
        self._process.kill()
        self._process.wait()

    def follow(self, primary):
        """Returns once this server is a replica that holds all that `primary` does."""
        primary.client.config_set("repl-diskless-sync-delay", 0)
        with redis.Redis.from_url(self.url) as client:
            client.replicaof(LOOPBACK, primary.port)
            until(lambda: client.info("replication")["master_link_status"] == "up")

    def promote(self):
        with redis.Redis.from_url(self.url) as client:
            client.replicaof("NO", "ONE")

    def _answers(self):
        assert self._process.poll() is None, "Redis did not start"
        with suppress(redis.ConnectionError):
            return self.client.ping()


def self_signed(folder):
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    options = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test"
    command = ["openssl", *options.split(), "-addext", f"subjectAltName=IP:{LOOPBACK}"]
    command += ["-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class Proxy:
    """A TCP proxy. Between `cut()` and `restore()` it holds bytes back, so requests arrive late.

    Changing `target_port` affects only new connections, as a change of DNS would.
    """

    def __init__(self, target_port):
        self.target_port = target_port
        self._refusal = None
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self._is_open = threading.Event()
        self.cut, self.restore = self._is_open.clear, self._is_open.set
        self.restore()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.restore()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @contextmanager
    def refusing(self, reply=b""):
        """Answers whatever is sent with `reply`, and hangs up."""
        self._refusal = reply
        try:
            yield
        finally:
            self._refusal = None

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        target = (LOOPBACK, self.target_port)
        with suppress(OSError), client, socket.create_connection(target) as server:
            replies = threading.Thread(target=self._copy, args=(server, client), daemon=True)
            replies.start()
            self._copy(client, server, is_request=True)
            replies.join()

    def _copy(self, source, sink, is_request=False):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                self._is_open.wait()
                if is_request and (refusal := self._refusal) is not None:
                    source.sendall(refusal)
                    source.shutdown(socket.SHUT_RDWR)
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


class ObjectStore:
    """SeaweedFS, as an S3 service with one bucket and one pair of keys."""

    bucket, key, secret = "runs", "tester", "s3-secret-6f1d0c"

    def __init__(self, folder):
        import s3fs

        folder.mkdir(parents=True)
        credentials = [{"accessKey": self.key, "secretKey": self.secret}]
        identity = {"name": "tester", "credentials": credentials, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [f"{x}.port{y}" for x in ("master", "volume", "filer", "s3") for y in ("", ".grpc")]
        options = dict(zip(names, free_ports(len(names)), strict=True)) | {
            "dir": folder,
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 16,
            "volume.max": 100,
            "s3": "true",
            "s3.ip.bind": LOOPBACK,
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
        }
        command = [_seaweedfs(), "server", *(f"-{name}={value}" for name, value in options.items())]
        with (folder / "server.log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        self.port = options["s3.port"]
        self.endpoint = f"http://{LOOPBACK}:{self.port}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.files = s3fs.S3FileSystem(
            endpoint_url=self.endpoint,
            key=self.key,
            secret=self.secret,
            client_kwargs={"region_name": "us-east-1"},
            use_listings_cache=False,
        )

    def make_bucket(self):
        until(self._listens)
        self.files.call_s3("create_bucket", Bucket=self.bucket)

    def close(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, "SeaweedFS did not start"
        with socket.socket() as connection:
            return connection.connect_ex((LOOPBACK, self.port)) == 0


def _seaweedfs():
    wanted = [f"seaweedfs =={SEAWEEDFS_VERSION}"]
    return conda_forge.install(f"seaweedfs-{SEAWEEDFS_VERSION}", wanted) / "bin" / "weed"
