import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest
import redis
from ruamel.yaml import YAML

from harness import CHECKOUT
from harness.programs import program
from harness.servers import free_ports
from harness.site import reach, tiny_spec, until
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import MemoryEstimate
from replayforge.protocol.control import RunControl
from replayforge.service.api.server import serving_folder
from replayforge.service.controller import idle_context, own_controller
from replayforge.service.host import conda_forge
from replayforge.service.host.private_redis import VALKEY_VERSION
from replayforge.service.lifecycle.records import Record, WorkerRecord
from replayforge.service.reconciler.redis_status import RedisStatus
from replayforge.service.settings import Settings
from tests.e2e.deploy.prometheus import program as debian_program
from tests.support.idle_backend import Idle


def resolve(*files, **variables):
    options = [f"--file={name}" for name in ("docker-compose.yml", *files)]
    command = [program("docker-compose"), *options, f"--env-file={os.devnull}", "config"]
    done = subprocess.run(
        [*command, "--format=json"], cwd=CHECKOUT, env=variables, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]


@pytest.fixture(scope="module")
def services():
    return resolve()


def mounts(service):
    return {volume["target"]: volume.get("source") for volume in service["volumes"]}


def mounted_yaml(service, folder):
    [source] = [source for target, source in mounts(service).items() if target.startswith(folder)]
    return YAML(typ="safe").load(Path(source))


def test_every_service_is_checked_and_listens_on_loopback_alone(services):
    published = {}
    for name, service in services.items():
        assert service["restart"] == "no" or service["healthcheck"]["test"][0].startswith("CMD")
        published[name] = [(p["host_ip"], p["published"]) for p in service.get("ports", [])]
    assert published == {
        "controller": [("127.0.0.1", "8000")],
        "grafana": [("127.0.0.1", "3000")],
        "passwords": [],
        "prometheus": [("127.0.0.1", "9090")],
        "redis": [],
    }


def test_the_build_arguments_and_mounted_files_exist(services):
    build = services["controller"]["build"]
    dockerfile = Path(build["context"], build["dockerfile"]).read_text()
    assert all(f"\nARG {name}=" in dockerfile for name in build["args"])
    bound = [v for s in services.values() for v in s["volumes"] if v["type"] == "bind"]
    assert bound
    for volume in bound:
        assert Path(volume["source"]).exists() and volume["read_only"], volume
    assert services["redis"]["image"].endswith(f"valkey/valkey:{VALKEY_VERSION}")


def test_the_monitoring_files_lead_to_each_other(services):
    prometheus, grafana = services["prometheus"], services["grafana"]
    config = mounted_yaml(prometheus, "/etc/prometheus/prometheus.yml")
    [rules] = config["rule_files"]
    assert mounted_yaml(prometheus, f"/etc/prometheus/{rules}")["groups"]
    assert config["scrape_configs"][0]["static_configs"] == [{"targets": ["controller:8000"]}]

    [source] = mounted_yaml(grafana, "/etc/grafana/provisioning/datasources/")["datasources"]
    assert source["url"] == "http://prometheus:9090"
    assert source["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]
    [provider] = mounted_yaml(grafana, "/etc/grafana/provisioning/dashboards/")["providers"]
    assert len(list(Path(mounts(grafana)[provider["options"]["path"]]).glob("*.json"))) >= 2


def test_the_gpu_override_builds_with_cuda_and_keeps_other_extras():
    controller = resolve("docker-compose.gpu.yml", EXTRAS="atari")["controller"]
    assert controller["build"]["args"]["EXTRAS"].split() == ["cuda", "atari"]
    [device] = controller["deploy"]["resources"]["reservations"]["devices"]
    assert (device["driver"], device["capabilities"]) == ("nvidia", ["gpu"])


def test_grafana_makes_its_own_password_once(services, tmp_path):
    grafana = services["grafana"]
    variable = "GF_SECURITY_ADMIN_PASSWORD__FILE"
    assert mounts(grafana)[str(Path(grafana["environment"][variable]).parent)] == "grafana"
    (tmp_path / "password").write_text("of Prometheus")
    places = {"/run.sh": f"cat ${variable}", "/run/prometheus": tmp_path}
    command = localized(grafana["entrypoint"], places)

    def start(name):
        environment = os.environ | {variable: str(tmp_path / name)}
        return subprocess.check_output(command, env=environment, text=True).strip()

    assert len(start("one")) >= 32
    assert start("one") == start("one") != start("another")


def localized(command, replacements):
    """A container's command, with its paths and addresses replaced by local ones."""
    for old, new in replacements.items():
        assert any(old in part for part in command), old
        command = [part.replace(old, str(new)) for part in command]
    return command


@contextmanager
def running(command, **options):
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def test_prometheus_scrapes_with_its_token_and_answers_only_with_a_password(services, tmp_path):
    """Runs the services' own commands and files, on loopback, with one folder as every volume."""
    passwords, prometheus = services["passwords"], services["prometheus"]
    controller, grafana = services["controller"], services["grafana"]
    for folder, readers in {
        "/run/metrics": {"controller", "prometheus"},
        "/run/prometheus": {"grafana", "prometheus"},
    }.items():
        volume = mounts(passwords)[folder]
        holders = {name for name in services if volume in mounts(services[name]).values()}
        assert holders - {"passwords"} == readers
        assert all(mounts(services[name])[folder] == volume for name in readers)
    for service in (controller, prometheus):
        assert service["depends_on"]["passwords"]["condition"] == "service_completed_successfully"

    def make_passwords():
        places = {"/run/metrics": tmp_path, "/run/prometheus": tmp_path}
        subprocess.run(localized(passwords["entrypoint"], places), check=True)
        return [(tmp_path / name).read_text().strip() for name in ("token", "password")]

    token, password = make_passwords()
    assert make_passwords() == [token, password] and token != password and len(token) >= 32

    [source] = mounted_yaml(grafana, "/etc/grafana/provisioning/datasources/")["datasources"]
    variable = source["secureJsonData"]["basicAuthPassword"].removeprefix("$")
    start_grafana = localized(
        grafana["entrypoint"], {"/run.sh": f"printenv {variable}", "/run/prometheus": tmp_path}
    )
    variables = os.environ | {"GF_SECURITY_ADMIN_PASSWORD__FILE": str(tmp_path / "grafana")}
    login = source["basicAuthUser"], subprocess.check_output(start_grafana, env=variables).strip()

    token_file = controller["environment"]["REPLAYFORGE_METRICS_TOKEN_FILE"]
    [token_file] = localized([token_file], {"/run/metrics": tmp_path})
    settings = Settings(data_dir=tmp_path / "data", metrics_token_file=token_file)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    check = localized(prometheus["healthcheck"]["test"][1:], {"127.0.0.1:9090": address})
    with idle_context(settings) as context, serving_folder(context) as url:
        context.store.add(Record(spec=ExperimentSpec.model_validate(tiny_spec()), state="running"))
        config = Path(mounts(prometheus)["/etc/prometheus/prometheus.yml"]).read_text()
        places = {"/run/metrics": tmp_path, "controller:8000": url.removeprefix("http://")}
        (tmp_path / "prometheus.yml").write_text(*localized([config], places))
        places = {"/etc/prometheus": tmp_path, "/run/prometheus": tmp_path}
        options = localized(prometheus["command"], places | {"=/prometheus": f"={tmp_path}/tsdb"})
        assert subprocess.run(["sh", "-c", *check]).returncode != 0
        with running([debian_program("prometheus"), *options, f"--web.listen-address={address}"]):
            until(lambda: subprocess.run(["sh", "-c", *check]).returncode == 0)

            def ask(auth):
                query = f"http://{address}/api/v1/query?query=replayforge_experiment_info"
                return httpx.get(query, auth=auth)

            until(lambda: '"name":"tiny"' in ask(login).text)
            assert [ask(auth).status_code for auth in (None, ("admin", token))] == [401, 401]


def test_the_memory_of_redis_counts_against_the_machine(services, tmp_path, redis_url, monkeypatch):
    monkeypatch.setattr(RedisStatus, "is_on_this_machine", False)  # as for the host `redis`
    estimate = MemoryEstimate(redis_bytes=600, learner_bytes=100, actor_bytes=0)
    spec = ExperimentSpec.model_validate(tiny_spec())

    def reason_of_second_run(name):
        settings = Settings(
            data_dir=tmp_path / name, redis_url=redis_url, memory_bytes=1000, cores=8
        )
        with own_controller(settings, Idle) as controller:
            store, command = controller.context.store, controller.context.command
            workers = [WorkerRecord(role=role, rank=0) for role in ("probe", "learner")]
            store.add(Record(spec=spec, memory=estimate, state="running", workers=workers))
            second = store.add(Record(spec=spec, memory=estimate, command=command)).id
            controller.run_pass()
            RunControl(controller.context.redis, second).close()
            return store.get(second).reason

    assert reason_of_second_run("elsewhere") == "probing"
    name = "REPLAYFORGE_REDIS_ON_THIS_MACHINE"
    monkeypatch.setenv(name, services["controller"]["environment"][name])
    assert reason_of_second_run("compose") == "waiting_for_memory"


def test_redis_and_the_controller_train_and_resume_after_down_and_up(services, site):
    """Runs the services' own commands, on loopback, with folders in place of volumes."""
    valkey = conda_forge.install(f"valkey-{VALKEY_VERSION}", [f"valkey-server =={VALKEY_VERSION}"])
    cache, controller = services["redis"], services["controller"]
    assert mounts(cache)[cache["working_dir"]] == mounts(controller)["/run/redis"]
    assert all(
        name.removeprefix("REPLAYFORGE_").lower() in Settings.model_fields
        for name in controller["environment"].keys() - {"HOME"}
    )
    redis_port, api_port = free_ports(2)
    path = os.pathsep.join([str(Path(sys.executable).parent), str(valkey / "bin"), os.defpath])
    variables = {"PATH": path, "REPLAYFORGE_ALLOWED_MODULES": "workers"}
    options = {"cwd": site.root, "env": site.environment | variables}

    start_redis = [*cache["entrypoint"], *cache["command"], "--bind", "127.0.0.1"]
    start_redis += ["--port", str(redis_port)]
    check_redis = localized(
        ["sh", "-c", cache["healthcheck"]["test"][1]],
        {"valkey-cli": f"valkey-cli -p {redis_port}"},
    )
    start_controller = localized(
        controller["entrypoint"] + controller["command"],
        {
            "0.0.0.0": "127.0.0.1",
            "8000": api_port,
            "redis:6379": f"127.0.0.1:{redis_port}",
            "/run/redis": site.root,
        },
    )
    check_controller = localized(controller["healthcheck"]["test"][1:], {"8000": api_port})

    def passes(check):
        return subprocess.run(check, capture_output=True, **options).returncode == 0

    @contextmanager
    def up():
        assert not passes(check_redis) and not passes(check_controller)
        with running(start_redis, **options) as server:
            until(lambda: passes(check_redis) or server.poll() is not None)
            with running(start_controller, **options) as process:
                client = site.client_of(process)
                until(lambda: passes(check_controller))
                yield server, client

    with up() as (server, client):
        password = (site.root / "password").read_text().strip()
        assert len(password) >= 32 and password not in str(psutil.Process(server.pid).cmdline())
        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", redis_port, retry=None).ping()
        with redis.Redis("127.0.0.1", redis_port, password=password) as connection:
            memory = connection.info("memory")
        assert (memory["maxmemory"], memory["maxmemory_policy"]) == (2 * 2**30, "noeviction")
        run = client.submit(tiny_spec(env_steps=10**7))["id"]
        before = reach(client, run, lambda e: e["progress"]["updates"] > 0)["progress"]["updates"]

    with up() as (server, client):
        assert (site.root / "password").read_text().strip() == password
        kept = max(c["updates"] for c in client.checkpoints(run) if c["kind"] == "checkpoint")
        assert kept >= before
        reach(client, run, lambda e: e["state"] == "running" and e["progress"]["updates"] > kept)
        client.cancel(run)
        client.wait(run)
        server.terminate()
        until(lambda: not passes(check_controller))
