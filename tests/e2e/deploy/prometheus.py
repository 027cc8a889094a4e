"""A real Prometheus on loopback, from Debian, since conda-forge's package lacks promtool."""

import json
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import platformdirs
from filelock import FileLock

from harness.site import until


def program(name):
    """`prometheus` or `promtool`, unpacked once into the user's cache."""
    cache = platformdirs.user_cache_path("replayforge", ensure_exists=True)
    prefix = cache / "debian-prometheus"
    with FileLock(cache / "debian-prometheus.lock"):
        if not (prefix / ".installed").exists():
            _unpack("prometheus", prefix)
            (prefix / ".installed").touch()
    return prefix / "usr" / "bin" / name


def _unpack(package, prefix):
    """Downloads and unpacks a Debian package, without root or the machine's package lists."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lists", "partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
        subprocess.run([*apt, "update"])  # may fail for sources that are not needed
        subprocess.run([*apt, "download", package], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", *Path(folder).glob("*.deb"), prefix], check=True)


def promtool(*arguments, given=None):
    done = subprocess.run(
        [program("promtool"), *arguments], input=given, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus:
    def __init__(self, folder, targets, rules):
        """`targets` gives each job's URL, its token, and the labels to add to its series."""
        jobs = [
            {
                "job_name": job,
                "authorization": {"credentials": token} if token else None,
                "static_configs": [{"targets": [urlsplit(url).netloc], "labels": labels}],
            }
            for job, (url, token, labels) in targets.items()
        ]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(rules)],
            "scrape_configs": jobs,
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        options = [
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'tsdb'}",  # Debian's default is in /var/lib
            f"--web.listen-address={address}",
            "--log.level=warn",
        ]
        self._process = subprocess.Popen([program("prometheus"), *options])
        self._http = httpx.Client(base_url=f"http://{address}", timeout=30)
        until(self._is_ready)

    def get(self, path, **parameters):
        reply = self._http.get(f"/api/v1/{path}", params=parameters)
        assert reply.is_success, f"{parameters}: {reply.text}"
        return reply.json()["data"]

    def query(self, expression, **parameters):
        """Each series' labels, with its number under `value`."""
        found = self.get("query", query=expression, **parameters)["result"]
        return [each["metric"] | {"value": float(each["value"][1])} for each in found]

    def close(self):
        self._http.close()
        self._process.kill()
        self._process.wait()

    def _is_ready(self):
        assert self._process.poll() is None, "Prometheus did not start"
        try:
            return self._http.get("/-/ready").is_success
        except httpx.TransportError:
            return False
