"""What the Helm chart renders. The tests in `cluster/` install it on a real API server."""

import base64
import json
import os
import re
import subprocess
import tomllib

import pytest
from ruamel.yaml import YAML

from harness import CHECKOUT
from harness.programs import program
from replayforge.service.backends.kubernetes.manifests import GPUS_ANNOTATION
from replayforge.service.host.private_redis import VALKEY_VERSION
from replayforge.service.settings import PREFIX, Settings

CHART = CHECKOUT / "helm"
YAML_READER = YAML(typ="safe")

OWN_TERM = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "simulator"}}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
OUTSIDE = {
    "token": {"existingSecret": "my-token"},
    "redis": {"urlSecret": "my-redis"},
    "database": {"urlSecret": "my-database"},
    "data": {"persistent": False},
    "artifacts": {
        "s3": {
            "url": "s3://runs/a",
            "endpoint": "https://s3.example.com",
            "region": "eu-west-1",
            "existingSecret": "my-keys",
        }
    },
}
OWN_PARTS = {
    "redis": {"existingSecret": "my-password", "cpu": 1, "nodeSelector": {"pool": "memory"}},
    "data": {"existingClaim": "my-data"},
    "artifacts": {"existingClaim": "my-artifacts", "accessMode": "ReadWriteMany"},
    "networkPolicy": {"enabled": False},
    "podSecurityContext": {"runAsUser": 1000680000, "runAsGroup": None, "fsGroup": None},
}
EVERYTHING = {
    "image": {"repository": "example.com/rl", "tag": "1.10"},
    "imagePullSecrets": [{"name": "registry"}],
    "allowCode": True,
    "allowedModules": ["my_envs", "ale_py"],
    "allowedImages": ["example.com/rl:*", "example.com/other:1"],
    "startSeconds": 1000000,
    "settings": {"MAX_LOG_BYTES": 1e8, "MAX_RESTARTS": 0, "PROBE_SECONDS": 0.5},
    "data": {"storageClass": "fast"},
    "controller": {"labels": {"team": "rl"}, "env": [{"name": "TZ", "value": "UTC"}]},
    "workers": {
        "env": [{"name": "LEVELS", "value": "/levels"}],
        "volumes": [{"name": "levels", "configMap": {"name": "levels"}}],
        "volumeMounts": [{"name": "levels", "mountPath": "/levels"}],
        "nodeSelector": {"pool": "cpu"},
        "priorityClassName": "batch",
    },
    "profiles": {
        "gpu": {
            "nodeSelector": {"gpu": "true"},
            "tolerations": [{"key": "gpu", "effect": "NoExecute", "tolerationSeconds": 1000000}],
            "affinity": {"podAffinity": {REQUIRED: [OWN_TERM]}},
            "labels": {"kueue.x-k8s.io/queue-name": "research"},
            "annotations": {"note": "a: b"},
            "runtimeClassName": "nvidia",
        },
        "anywhere": {"nodeSelector": {}, "hasGpus": True, "image": "localhost/cuda:1"},
    },
    "ingress": {"enabled": True, "host": "rl.example.com", "tlsSecret": "tls", "className": "a"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True},
    "dashboards": {"enabled": True},
}
VALUES = {"default": {}, "outside": OUTSIDE, "own-parts": OWN_PARTS, "everything": EVERYTHING}


def helm(*arguments, values):
    return subprocess.run(
        [program("helm"), *arguments, CHART, "--values=-"],
        input=json.dumps(values),
        env=os.environ | {"KUBECONFIG": os.devnull},
        capture_output=True,
        text=True,
    )


class Release:
    def __init__(self, values, name="replayforge"):
        done = helm("template", "--namespace=rl", name, values=values)
        assert done.returncode == 0, done.stderr
        self.text = done.stdout
        self.objects = list(filter(None, YAML_READER.load_all(done.stdout)))
        self.pods = {name: d["spec"]["template"] for name, d in self.all("Deployment").items()}
        self.pods |= {name: t["template"] for name, t in self.all("PodTemplate").items()}

    def all(self, kind):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    def container(self, pod):
        [container] = self.pods[pod]["spec"]["containers"]
        return container

    def env(self, pod):
        """A Pod's variables. One that comes from a Secret has the value (name, key)."""
        return {
            each["name"]: each["value"]
            if "value" in each
            else tuple(each["valueFrom"]["secretKeyRef"][part] for part in ("name", "key"))
            for each in self.container(pod)["env"]
        }

    def selected(self, labels):
        return {
            n for n, p in self.pods.items() if labels.items() <= p["metadata"]["labels"].items()
        }


@pytest.fixture(scope="module")
def releases():
    return {name: Release(values) for name, values in VALUES.items()}


@pytest.fixture(params=VALUES)
def release(request, releases):
    return releases[request.param]


@pytest.mark.parametrize("name", VALUES)
def test_the_chart_passes_lint(name):
    done = helm("lint", "--strict", values=VALUES[name])
    assert done.returncode == 0, done.stdout


def test_the_charts_versions_match_the_projects(releases):
    version = tomllib.loads((CHART.parent / "pyproject.toml").read_text())["project"]["version"]
    image = releases["default"].container("replayforge")["image"]
    assert image == f"localhost/replayforge:{version}"
    image = releases["default"].container("replayforge-redis")["image"]
    assert image == f"docker.io/valkey/valkey:{VALKEY_VERSION}"


def test_every_pod_is_restricted_and_has_no_service_links(release):
    for name, pod in release.pods.items():
        spec, container = pod["spec"], release.container(name)
        assert spec["enableServiceLinks"] is False
        assert spec["securityContext"]["runAsNonRoot"] is True
        assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        mounted = {mount["name"] for mount in container.get("volumeMounts", [])}
        assert mounted == {volume["name"] for volume in spec.get("volumes", [])}
        assert spec.get("automountServiceAccountToken", True) is (name == "replayforge")


def test_workers_share_redis_and_artifacts_and_nothing_else_of_the_controllers(release):
    controller = release.env("replayforge")
    [binding] = release.all("RoleBinding").values()
    assert [subject["name"] for subject in binding["subjects"]] == ["replayforge"]
    for name, template in release.all("PodTemplate").items():
        settings = {key: value for key, value in release.env(name).items() if PREFIX in key}
        assert settings.keys() == {"REPLAYFORGE_REDIS_URL", "REPLAYFORGE_ARTIFACTS_URL"}
        assert settings.items() <= controller.items()
        assert controller["REPLAYFORGE_TOKEN"] not in release.env(name).values()
        spec = template["template"]["spec"]
        assert spec["serviceAccountName"] == "replayforge-worker"
        assert "data" not in {volume["name"] for volume in spec["volumes"]}
        assert not any("secret" in volume for volume in spec["volumes"])


def test_each_service_selects_its_own_pod_alone(release):
    for name, service in release.all("Service").items():
        assert release.selected(service["spec"]["selector"]) == {name}


def test_the_controller_has_just_the_rights_that_it_uses(release):
    rules = release.all("Role")["replayforge"]["rules"]
    assert {(*r["resources"], *r["verbs"]) for r in rules} == {
        ("podtemplates", "get"),
        ("jobs", "create", "list", "watch", "delete"),
        ("pods", "list", "watch", "delete"),
        ("pods/log", "get"),
        ("services", "create"),
        ("events", "list", "watch"),
    }
    assert set(rules[0]["resourceNames"]) == release.all("PodTemplate").keys()


def test_the_api_stays_reachable_without_redis(releases):
    container = releases["default"].container("replayforge")
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["httpGet"]["path"] == "/healthz"


def test_the_controller_reads_the_values_as_they_were_meant(releases, monkeypatch):
    release = releases["everything"]
    given = release.env("replayforge") | {
        f"{PREFIX}METRICS_TOKEN_FILE": __file__
    }  # an existing file
    for name, value in given.items():
        if name.startswith(PREFIX):
            assert name.removeprefix(PREFIX).lower() in Settings.model_fields
            monkeypatch.setenv(name, value if isinstance(value, str) else "secret")
    expected = {
        "backend": "kubernetes",
        "allow_code": True,
        "allowed_modules": ["my_envs", "ale_py"],
        "kubernetes_namespace": "rl",
        "kubernetes_template": "replayforge-worker",
        "kubernetes_profiles": ["anywhere", "gpu"],
        "kubernetes_images": EVERYTHING["allowedImages"],
        "start_seconds": 10**6,
        "max_log_bytes": 10**8,
        "max_restarts": 0,
        "probe_seconds": 0.5,
    }
    assert Settings().model_dump(include=set(expected)) == expected
    assert releases["default"].env("replayforge")[f"{PREFIX}ALLOW_CODE"] == "false"


def test_numbers_are_plain(releases):
    for name in ("everything", "own-parts"):
        assert not re.search(r"\de\+\d", releases[name].text)
    security = releases["own-parts"].pods["replayforge"]["spec"]["securityContext"]
    assert security["runAsUser"] == 1000680000 and "fsGroup" not in security


def test_secrets_are_random_unless_they_are_given(releases):
    secrets = [
        s for name in ("default", "everything") for s in releases[name].all("Secret").values()
    ]
    texts = {base64.b64decode(text) for secret in secrets for text in secret["data"].values()}
    assert len(texts) == 5 and all(len(text) >= 32 and text.isalnum() for text in texts)
    own = releases["own-parts"]
    assert own.all("Secret").keys() == {"replayforge-token"}
    password = ("my-password", "password")
    assert own.env("replayforge-redis") == {"REDISCLI_AUTH": password}
    assert own.env("replayforge-worker")["REDIS_PASSWORD"] == password


def test_outside_servers_replace_the_charts_own(releases):
    release = releases["outside"]
    assert release.pods.keys() == {"replayforge", "replayforge-worker"}
    assert not release.all("Secret") and not release.all("PersistentVolumeClaim")
    assert release.env("replayforge-worker") == {
        "HOME": "/tmp",
        "REPLAYFORGE_REDIS_URL": ("my-redis", "url"),
        "REPLAYFORGE_ARTIFACTS_URL": "s3://runs/a",
        "AWS_ENDPOINT_URL": "https://s3.example.com",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": ("my-keys", "AWS_ACCESS_KEY_ID"),
        "AWS_SECRET_ACCESS_KEY": ("my-keys", "AWS_SECRET_ACCESS_KEY"),
    }
    assert release.env("replayforge")["REPLAYFORGE_DATABASE_URL"] == ("my-database", "url")


def test_redis_refuses_writes_before_its_pod_is_killed_for_memory():
    container = Release({"redis": {"memoryMiB": 1000000}}).container("replayforge-redis")
    assert dict(zip(container["args"][::2], container["args"][1::2], strict=True)) == {
        "--maxmemory": "750000mb",
        "--maxmemory-policy": "noeviction",
        "--save": "",
        "--appendonly": "no",
    }
    assert container["resources"]["limits"] == {"memory": "1000000Mi"}


@pytest.mark.parametrize("password", ["", "p@ss", "a b", "line\n"])
def test_redis_refuses_a_password_that_would_break_its_url(releases, password):
    shell, *arguments = releases["default"].container("replayforge-redis")["command"]
    environment = {"REDISCLI_AUTH": password, "PATH": os.devnull}
    done = subprocess.run([f"/bin/{shell}", *arguments], env=environment, capture_output=True)
    assert done.returncode == 1 and b"only letters, digits" in done.stderr


def test_claims_outlive_the_release(releases):
    claims = releases["default"].all("PersistentVolumeClaim")
    assert claims.keys() == {"replayforge-data", "replayforge-artifacts"}
    for claim in claims.values():
        assert claim["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    own = releases["own-parts"]
    assert not own.all("PersistentVolumeClaim")
    assert re.findall('claimName: "(.*)"', own.text) == ["my-data", "my-artifacts", "my-artifacts"]


def test_pods_keep_to_one_node_only_for_a_volume_that_needs_it(releases):
    release = releases["everything"]
    mounters = release.pods.keys() - {"replayforge-redis"}
    for name in mounters:
        *own, term = release.pods[name]["spec"]["affinity"]["podAffinity"][REQUIRED]
        assert own == ([OWN_TERM] if name.endswith("gpu") else [])
        assert term["topologyKey"] == "kubernetes.io/hostname"
        labels, [among] = (term["labelSelector"][k] for k in ("matchLabels", "matchExpressions"))
        found = [release.selected(labels | {among["key"]: value}) for value in among["values"]]
        assert set().union(*found) == mounters
    assert "podAffinity" not in releases["outside"].text + releases["own-parts"].text


def test_a_profile_replaces_the_keys_that_it_sets(releases):
    pods = releases["everything"].pods
    default, gpu, anywhere = (pods[f"replayforge-worker{s}"] for s in ("", "-gpu", "-anywhere"))
    profile = EVERYTHING["profiles"]["gpu"]
    assert default["spec"]["nodeSelector"] == {"pool": "cpu"}
    assert "nodeSelector" not in anywhere["spec"]
    for key in ("nodeSelector", "tolerations", "runtimeClassName"):
        assert gpu["spec"][key] == profile[key]
    assert gpu["metadata"]["labels"] == default["metadata"]["labels"] | profile["labels"]
    assert gpu["metadata"]["annotations"] == profile["annotations"]
    assert gpu["spec"]["priorityClassName"] == "batch"
    assert gpu["spec"]["containers"] == default["spec"]["containers"]
    assert anywhere["spec"]["containers"][0]["image"] == "localhost/cuda:1"
    templates = releases["everything"].all("PodTemplate")
    annotated = {name: t["metadata"].get("annotations") for name, t in templates.items()}
    assert annotated.pop("replayforge-worker-anywhere") == {GPUS_ANNOTATION: "true"}
    assert not any(annotated.values())


def test_network_policies_shield_redis_and_the_learners(releases):
    release = releases["everything"]
    policies = {name: policy["spec"] for name, policy in release.all("NetworkPolicy").items()}
    redis, learners = policies["replayforge-redis"], policies["replayforge-learners"]
    assert release.selected(redis["podSelector"]["matchLabels"]) == {"replayforge-redis"}
    [rule] = redis["ingress"]
    admitted = [release.selected(peer["podSelector"]["matchLabels"]) for peer in rule["from"]]
    assert set().union(*admitted) == release.pods.keys() - {"replayforge-redis"}

    labels = {"replayforge.io/template": "replayforge-worker", "replayforge.io/role": "learner"}
    assert learners["podSelector"] == {"matchLabels": labels}
    assert learners["ingress"] == [
        {
            "from": [{"podSelector": {"matchLabels": labels}}],
            "ports": [{"protocol": "TCP"}],
        }
    ]
    assert not releases["own-parts"].all("NetworkPolicy")


def test_dashboards_and_alerts_arrive_as_they_are(releases):
    release = releases["everything"]
    files = {f"replayforge-{p.name}": p.read_text() for p in CHART.glob("dashboards/*.json")}
    maps = release.all("ConfigMap").values()
    assert files and {name: text for m in maps for name, text in m["data"].items()} == files
    assert all(m["metadata"]["labels"]["grafana_dashboard"] == "1" for m in maps)
    rules = release.all("PrometheusRule")["replayforge"]["spec"]
    assert rules == YAML_READER.load(CHART / "alerts.yaml")

    monitor = release.all("ServiceMonitor")["replayforge"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    wanted = monitor["spec"]["selector"]["matchLabels"].items()
    services = release.all("Service").items()
    assert [n for n, s in services if wanted <= s["metadata"]["labels"].items()] == ["replayforge"]


@pytest.mark.parametrize("given", ["", "my-metrics"])
def test_the_monitor_holds_the_controllers_metrics_token_and_not_its_api_token(given):
    release = Release({"serviceMonitor": {"enabled": True}, "token": {"metricsSecret": given}})
    [endpoint] = release.all("ServiceMonitor")["replayforge"]["spec"]["endpoints"]
    name, key = (endpoint["authorization"]["credentials"][part] for part in ("name", "key"))
    assert name == (given or "replayforge-metrics")
    assert (name in release.all("Secret")) == (not given)
    assert (name, key) != release.env("replayforge")["REPLAYFORGE_TOKEN"]

    [volume] = [v for v in release.pods["replayforge"]["spec"]["volumes"] if "secret" in v]
    mounts = {m["name"]: m["mountPath"] for m in release.container("replayforge")["volumeMounts"]}
    [item] = volume["secret"]["items"]
    assert (volume["secret"]["secretName"], item["key"]) == (name, key)
    file = release.env("replayforge")["REPLAYFORGE_METRICS_TOKEN_FILE"]
    assert file == f"{mounts[volume['name']]}/{item['path']}"


def test_long_names_fit_and_stay_apart():
    one, other = (Release(EVERYTHING, "a" * 52 + last) for last in "bc")
    assert one.pods.keys().isdisjoint(other.pods)
    assert max(map(len, [*one.all("Service"), min(one.all("PodTemplate"))])) == 63


@pytest.mark.parametrize("name", ["true", "1e5"])
def test_names_that_look_like_other_things_stay_text(name):
    release = Release({"fullnameOverride": "null"}, name)
    assert "null" in release.pods
    for metadata in [each["metadata"] for each in (*release.objects, *release.pods.values())]:
        assert metadata["labels"]["app.kubernetes.io/instance"] == name


def test_a_release_name_that_no_service_can_have_is_refused():
    assert "set fullnameOverride" in helm("template", "1e5", values={}).stderr


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"maxRun": 2}, "'maxRun' not allowed"),
        ({"maxRuns": 0}, "/maxRuns"),
        ({"image": {"tag": 1.10}}, "/image/tag"),
        ({"token": {"value": "secret"}}, "'value' not allowed"),
        ({"allowedModules": ["a,b"]}, "/allowedModules/0"),
        ({"profiles": {"Big_GPU": {}}}, "Big_GPU"),
        ({"profiles": {"a" * 33: {}}}, "a" * 33),
        ({"profiles": {"gpu": {"nodeSelecter": {}}}}, "'nodeSelecter' not allowed"),
        ({"profiles": {"gpu": {"nodeSelector": {"gpu": True}}}}, "want string"),
        ({"podSecurityContext": {"runAsUser": 0}}, "/podSecurityContext/runAsUser"),
        ({"settings": {"max_restarts": 1}}, "max_restarts"),
        ({"settings": {"REPLAYFORGE_MAX_RESTARTS": 1}}, "leave out the prefix"),
        ({"token": {"existingSecret": "a", "metricsSecret": "a"}}, "not be the API token's"),
        ({"settings": {"TOKEN": "secret"}}, "set by token.existingSecret"),
        ({"redis": {"urlSecret": "a", "existingSecret": "b"}}, "for the bundled Redis"),
        ({"data": {"persistent": False}}, "set database.urlSecret"),
        (OUTSIDE | {"data": {"persistent": False, "existingClaim": "a"}}, "data.persistent=true"),
        ({"data": {"existingClaim": "a"}, "artifacts": {"existingClaim": "a"}}, "must differ"),
        ({"artifacts": {"existingClaim": "a", "s3": {"url": "s3://b"}}}, "set one of them"),
        ({"artifacts": {"s3": {"region": "a"}}}, "needs artifacts.s3.url"),
        ({"artifacts": {"s3": {"url": "s3://key:secret@b"}}}, "must not hold keys"),
        ({"ingress": {"enabled": True}}, "needs ingress.host"),
        ({"workers": {"env": [{"name": "REPLAYFORGE_TOKEN"}]}}, "may not set REPLAYFORGE_TOKEN"),
        ({"workers": {"volumes": [{"name": "tmp"}]}}, "the chart's own"),
        (
            {"profiles": {"a": {"labels": {"app.kubernetes.io/component": "controller"}}}},
            "profiles.a.labels may not set",
        ),
    ],
)
def test_bad_values_are_refused_with_their_cause(values, message):
    done = helm("template", values=values)
    assert done.returncode == 1 and message in done.stderr, done.stderr


def test_the_manual_names_every_value_and_its_examples_render():
    manual = (CHART.parent / "docs/helm.md").read_text()
    for key in YAML_READER.load(CHART / "values.yaml"):
        assert re.search(f"`{key}[.`]", manual), key
    examples = re.findall("```yaml\n(.*?)```", manual, re.S)
    assert examples and all(Release(YAML_READER.load(example)).pods for example in examples)
