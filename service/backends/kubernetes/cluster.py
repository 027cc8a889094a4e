"""The calls that the backend makes in its namespace. The chart's Role grants exactly these."""

import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import urllib3
from kubernetes import client, config

Object = dict[str, Any]  # a Kubernetes object, as JSON
Kind = Literal["jobs", "pods", "events"]
_CALL_SECONDS = 5
_QUIET_LOG_SECONDS = 300  # a silent stream may be a dead connection
_LOG_PIECE_CHARACTERS = 2048


class ClusterError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status  # 0 if there was no answer


class Cluster:
    def __init__(self, namespace: str) -> None:
        settings = client.Configuration(retries=False, connection_pool_maxsize=2048)
        named = {"config_file": path} if (path := os.environ.get("KUBECONFIG")) else {}
        try:
            config.load_config(client_configuration=settings, **named)
        except config.ConfigException as error:
            raise OSError(
                f"found no Kubernetes credentials, in a Pod or KUBECONFIG: {error}"
            ) from None
        api = client.ApiClient(settings)
        self._namespace = namespace
        self._core = client.CoreV1Api(api)
        # The typed BatchV1Api would drop fields of a template that are newer than the client.
        self._untyped = client.CustomObjectsApi(api)
        self._jobs = {"group": "batch", "version": "v1", "plural": "jobs"}
        self._listers = {
            "jobs": partial(self._untyped.list_namespaced_custom_object, **self._jobs),
            "pods": self._core.list_namespaced_pod,
            "events": self._core.list_namespaced_event,
        }

    def pod_template(self, name: str) -> Object:
        return self._call(self._core.read_namespaced_pod_template, name=name)

    def listing(self, kind: Kind, **selectors: str) -> Object:
        return self._call(self._listers[kind], **selectors)

    def watch(self, kind: Kind, version: str, seconds: int, **selectors: str) -> Iterator[Object]:
        """The watch events after `version`, for `seconds`. Status 410: that version is too old."""
        with _as_cluster_error():
            response = self._listers[kind](
                namespace=self._namespace,
                watch=True,
                resource_version=version,
                allow_watch_bookmarks=True,
                timeout_seconds=seconds,
                _preload_content=False,
                _request_timeout=(_CALL_SECONDS, seconds + _CALL_SECONDS),
                **selectors,
            )
            with _as_text(response) as text:
                for event in map(json.loads, text):
                    if event["type"] == "ERROR":
                        raise ClusterError(event["object"]["code"], event["object"]["message"])
                    yield event

    def create_job(self, job: Object) -> Object:
        return self._call(self._untyped.create_namespaced_custom_object, **self._jobs, body=job)

    def create_service(self, service: Object) -> None:
        with _ignoring_status(409):
            self._call(self._core.create_namespaced_service, body=service)

    def delete_job(self, name: str) -> None:
        delete = self._untyped.delete_namespaced_custom_object
        with _ignoring_status(404):  # without a propagation policy, the Pods would be orphaned
            self._call(delete, **self._jobs, name=name, propagation_policy="Background")

    def delete_pod(self, name: str, force: bool) -> None:
        grace = 0 if force else None
        with _ignoring_status(404):
            self._call(self._core.delete_namespaced_pod, name=name, grace_period_seconds=grace)

    def log(self, pod: str, container: str) -> Iterator[str]:
        """Follows a container's whole log. Each line begins with its time; a long one is split."""
        with _as_cluster_error():
            response = self._core.read_namespaced_pod_log(
                pod,
                self._namespace,
                container=container,
                follow=True,
                timestamps=True,
                _preload_content=False,
                _request_timeout=(_CALL_SECONDS, _QUIET_LOG_SECONDS),
            )
            with _as_text(response) as text:
                while piece := text.readline(_LOG_PIECE_CHARACTERS):
                    yield piece

    def _call(self, method: Callable[..., Any], **arguments: Any) -> Object:
        with _as_cluster_error():
            return method(
                namespace=self._namespace,
                _preload_content=False,
                _request_timeout=_CALL_SECONDS,
                **arguments,
            ).json()


def _as_text(response: Any) -> io.TextIOWrapper:
    response.auto_close = False
    return io.TextIOWrapper(response, "utf-8", errors="replace", newline="\n")


@contextmanager
def _as_cluster_error() -> Iterator[None]:
    try:
        yield
    except client.ApiException as error:
        is_status = "json" in (error.headers or {}).get("Content-Type", "")
        message = json.loads(error.body).get("message") if is_status else None
        raise ClusterError(error.status, message or str(error.reason)) from None
    except (urllib3.exceptions.HTTPError, json.JSONDecodeError) as error:
        raise ClusterError(0, f"no answer ({type(error).__name__})") from None


@contextmanager
def _ignoring_status(status: int) -> Iterator[None]:
    try:
        yield
    except ClusterError as error:
        if error.status != status:
            raise
