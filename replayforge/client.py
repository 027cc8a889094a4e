"""The Python client of the HTTP API."""

import io
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote
from zipfile import BadZipFile

import httpx

from replayforge.service.host.data_folder import DataFolder
from replayforge.service.settings import Settings
from replayforge.system.file_names import require_format

Document = dict[str, Any]
PolicyChoice = Literal["best", "latest"]
PolicyFormat = Literal["zip", "onnx"]
AT_REST = ("suspended", "succeeded", "failed", "cancelled")
_POLL_SECONDS = 0.2
_TIMEOUT_SECONDS = 60
_RETRY_SECONDS = 1
_PASSING_STATUSES = (502, 503, 504)  # a proxy gives the others while the controller restarts
_DAMAGED_POLICY = "the policy arrived cut short or damaged; try again"


class ApiError(Exception):
    """The controller refused a request. Each of `errors` has a `field` and a `message`."""

    def __init__(self, status: int, detail: str, errors: Sequence[Document] = ()) -> None:
        super().__init__(status, detail, errors)
        self.status, self.detail, self.errors = status, detail, list(errors)

    def __str__(self) -> str:
        return self.detail


class UnreachableError(ConnectionError):
    """No controller answers."""


class Client:
    """Talks to a controller. Replies are the routes' JSON, as dicts; lists have every page.

    `url` defaults to `REPLAYFORGE_URL`, and then to the live controller of the data folder.
    `token` defaults to `REPLAYFORGE_TOKEN`, and then, for that controller alone, to the folder's.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        settings = Settings.from_environment()
        folder = DataFolder(settings.data_dir)
        local = folder.live_controller()
        url = url or settings.url or (local.url if local else None)
        if url is None:
            raise UnreachableError(
                f"no controller is running on {folder.path}; start `replayforge serve`, or set "
                "REPLAYFORGE_URL"
            )
        if not url.startswith(("http://", "https://")):
            raise ValueError(f"the controller's URL should begin with http:// or https://: {url}")
        token = token or (settings.token.get_secret_value() if settings.token else None)
        if local and url.rstrip("/").replace("//localhost:", "//127.0.0.1:") == local.url:
            url, token = local.url, token or folder.token()
        try:
            is_loopback = httpx.URL(url).host in ("127.0.0.1", "::1", "localhost")
        except httpx.InvalidURL as error:
            raise ValueError(f"the controller's URL is invalid: {error}") from None
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=_TIMEOUT_SECONDS,
            trust_env=not is_loopback,  # a proxy would see the token, and reach the wrong machine
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def submit(
        self, spec: Mapping[str, Any], *, dry_run: bool = False, idempotency_key: str | None = None
    ) -> Document:
        """Returns the experiment, or from a dry run only its `name` and resolved `spec`."""
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        return self._send("POST", "/experiments", spec, headers, dry_run=dry_run).json()

    def experiments(
        self,
        *,
        state: str | Sequence[str] | None = None,
        name: str | None = None,
        mine: bool = False,
    ) -> list[Document]:
        """Lists experiments, newest first."""
        return self._get_all_pages("/experiments", state=state, name=name, mine=mine)

    def get(self, experiment_id: str) -> Document:
        return self._send("GET", _path(experiment_id)).json()

    def wait(self, experiment_id: str, *, timeout_seconds: float | None = None) -> Document:
        """Returns the experiment once it has ended or is suspended, or raises `TimeoutError`."""
        started = time.monotonic()
        while (experiment := self.get(experiment_id))["state"] not in AT_REST:
            if timeout_seconds is not None and time.monotonic() - started > timeout_seconds:
                raise TimeoutError(f"experiment {experiment_id} is still {experiment['state']}")
            time.sleep(_POLL_SECONDS)
        return experiment

    def suspend(self, experiment_id: str) -> Document:
        return self._send("POST", _path(experiment_id, "/suspend")).json()

    def resume(
        self,
        experiment_id: str,
        *,
        stop: Mapping[str, Any] | None = None,
        agent: Mapping[str, Any] | None = None,
        actors: Mapping[str, Any] | None = None,
        learner: Mapping[str, Any] | None = None,
    ) -> Document:
        """`stop` replaces all limits. Keys left out of the other sections keep their values.

        `agent` takes only learning rates and exploration.
        """
        changes = _without_none(stop=stop, agent=agent, actors=actors, learner=learner)
        return self._send("POST", _path(experiment_id, "/resume"), changes).json()

    def scale(self, experiment_id: str, *, actors: int) -> Document:
        """Changes `actors.count` while the experiment runs."""
        return self._send("POST", _path(experiment_id, "/scale"), {"actors": actors}).json()

    def cancel(self, experiment_id: str) -> Document:
        return self._send("POST", _path(experiment_id, "/cancel")).json()

    def delete(self, experiment_id: str) -> None:
        self._send("DELETE", _path(experiment_id))

    def metrics(
        self, experiment_id: str, *, kind: Literal["training", "evaluation"] | None = None
    ) -> list[Document]:
        return self._get_all_pages(_path(experiment_id, "/metrics"), kind=kind)

    def events(self, experiment_id: str) -> list[Document]:
        return self._get_all_pages(_path(experiment_id, "/events"))

    def checkpoints(self, experiment_id: str) -> list[Document]:
        return self._get_all_pages(_path(experiment_id, "/checkpoints"))

    def logs(
        self, experiment_id: str, *, worker: str | None = None, follow: bool = False
    ) -> Iterator[str]:
        """Yields the workers' log lines. `worker` is a role, or a name such as `actor-0`."""
        path, query = _path(experiment_id, "/logs"), _without_none(worker=worker, follow=follow)
        timeout = httpx.Timeout(_TIMEOUT_SECONDS, read=None)
        with (
            self._wrapping_transport_errors(),
            self._http.stream("GET", path, params=query, timeout=timeout) as reply,
        ):
            rest = ""
            for text in _raise_for_problem(
                reply
            ).iter_text():  # `iter_lines` would split at a bare \r too
                *lines, rest = (rest + text).split("\n")
                yield from lines

    def export(
        self,
        experiment_id: str,
        path: str | os.PathLike[str],
        *,
        checkpoint: PolicyChoice = "best",
        format: PolicyFormat = "zip",
    ) -> Path:
        """Saves the policy as a zip for `load_policy`, or as ONNX, which takes some seconds.
        After an error, `path` is as it was."""
        target = Path(path).expanduser()
        if format == "zip":
            require_format(target, "by default a policy is saved as a zip", ".zip", ".bin")
            content = self._policy_zip(experiment_id, checkpoint)
        elif format == "onnx":
            require_format(target, "this policy is saved as ONNX", ".onnx", ".bin")
            content = self._policy_onnx(experiment_id, checkpoint)
        else:
            raise ValueError(f"format should be 'zip' or 'onnx', not {format!r}")
        _write_atomically(target, content)
        return target

    def _policy_zip(self, experiment_id: str, checkpoint: PolicyChoice) -> bytes:
        from replayforge.protocol.artifacts import unpack_stored  # slow to load

        reply = self._send("GET", _path(experiment_id, "/policy"), checkpoint=checkpoint)
        try:
            unpack_stored(reply.content, "the policy")
        except BadZipFile as error:
            raise UnreachableError(_DAMAGED_POLICY) from error
        return reply.content

    def _policy_onnx(self, experiment_id: str, checkpoint: PolicyChoice) -> bytes:
        import onnx  # slow to load

        with self._wrapping_transport_errors():
            reply = self._http.get(
                _path(experiment_id, "/policy"),
                params={"checkpoint": checkpoint, "format": "onnx"},
                timeout=httpx.Timeout(_TIMEOUT_SECONDS, read=None),
            )
        if _raise_for_problem(reply).headers.get("content-type") == "application/zip":
            raise ValueError("this controller is too old to export ONNX; upgrade it")
        try:
            onnx.checker.check_model(reply.content)
        except (ValueError, onnx.checker.ValidationError) as error:
            raise UnreachableError(_DAMAGED_POLICY) from error
        return reply.content

    def act(
        self,
        experiment_id: str,
        observation: Any,
        state: str | None = None,
        action_mask: Any = None,
        reward: float | None = None,
        *,
        checkpoint: PolicyChoice = "best",
    ) -> Document:
        """Returns `action`, `state`, `values` and `state_value`. NumPy arrays are accepted."""
        step = _without_none(
            observation=observation, state=state, action_mask=action_mask, reward=reward
        )
        return self._send("POST", _path(experiment_id, "/act"), step, checkpoint=checkpoint).json()

    def act_batch(
        self,
        experiment_id: str,
        steps: Sequence[Mapping[str, Any]],
        *,
        checkpoint: PolicyChoice = "best",
    ) -> list[Document]:
        """`act` for up to 1,000 steps in one request. Each is a mapping of `act`'s arguments:
        `observation`, and perhaps `state`, `action_mask` and `reward`."""
        path = _path(experiment_id, "/act")
        return self._send("POST", path, list(steps), checkpoint=checkpoint).json()

    def steps(
        self,
        experiment_id: str,
        steps: Sequence[Mapping[str, Any]],
        *,
        retry_seconds: float = 600,
    ) -> list[Document]:
        """Sends up to 1,000 steps to a run with `env.external`, and returns each one's `action`.

        While the run or the controller is away, it tries again for `retry_seconds`.
        """
        deadline = time.monotonic() + retry_seconds
        while True:
            try:
                return self._send("POST", _path(experiment_id, "/steps"), list(steps)).json()
            except (ApiError, UnreachableError) as error:
                is_passing = not isinstance(error, ApiError) or error.status in _PASSING_STATUSES
                if not is_passing or time.monotonic() >= deadline:
                    raise
            time.sleep(_RETRY_SECONDS)

    def submit_sweep(
        self, sweep: Mapping[str, Any], *, idempotency_key: str | None = None
    ) -> Document:
        """Queues a sweep. `sweep` has `base`, `grid` and `seeds`."""
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        return self._send("POST", "/sweeps", sweep, headers).json()

    def sweeps(self, *, name: str | None = None, mine: bool = False) -> list[Document]:
        """Lists sweeps, newest first, without their summaries."""
        return self._get_all_pages("/sweeps", name=name, mine=mine)

    def get_sweep(self, sweep_id: str) -> Document:
        return self._send("GET", f"/sweeps/{_segment(sweep_id)}").json()

    def cancel_sweep(self, sweep_id: str) -> Document:
        return self._send("POST", f"/sweeps/{_segment(sweep_id)}/cancel").json()

    def delete_sweep(self, sweep_id: str) -> None:
        self._send("DELETE", f"/sweeps/{_segment(sweep_id)}")

    def upload_dataset(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        **columns: str | Sequence[str] | None,
    ) -> Document:
        """Streams a table, or an `.npz`, HDF5 or zipped Minari file, and waits while it is
        converted. A table's `columns` are named by role, as in `observation=["a", "b"]`."""
        with Path(path).expanduser().open("rb") as file, self._wrapping_transport_errors():
            reply = self._http.post(
                "/datasets",
                content=file,
                headers={"Content-Type": "application/octet-stream"},
                params=_without_none(name=name, **columns),
                timeout=httpx.Timeout(_TIMEOUT_SECONDS, read=None),
            )
        return _raise_for_problem(reply).json()

    def datasets(self, *, name: str | None = None, mine: bool = False) -> list[Document]:
        """Lists datasets, newest first."""
        return self._get_all_pages("/datasets", name=name, mine=mine)

    def get_dataset(self, dataset_id: str) -> Document:
        return self._send("GET", f"/datasets/{_segment(dataset_id)}").json()

    def delete_dataset(self, dataset_id: str) -> None:
        self._send("DELETE", f"/datasets/{_segment(dataset_id)}")

    def upload_code(self, folder: str | os.PathLike[str]) -> Document:
        """Packs a folder as the command line does. The reply's `id` is for a spec's `code`."""
        from replayforge.service.host.own_code import OwnCode  # slow to load

        settings = Settings.from_environment()
        code, _ = OwnCode(settings.data_dir, settings.artifacts_location).pack(Path(folder))
        return send_code(self, code.content)

    def create_token(self, name: str, *, role: str) -> Document:
        """The reply's `token` is the secret, which is shown only this once."""
        return self._send("POST", "/tokens", {"name": name, "role": role}).json()

    def tokens(self) -> list[Document]:
        return self._get_all_pages("/tokens")

    def revoke_token(self, name: str) -> None:
        self._send("DELETE", f"/tokens/{_segment(name)}")

    def agents(self) -> list[Document]:
        return self._get_all_pages("/agents")

    def _get_all_pages(self, path: str, **query: Any) -> list[Document]:
        items, cursor = [], None
        while True:
            page = self._send("GET", path, cursor=cursor, **query).json()
            items += page["items"]
            if (cursor := page["next_cursor"]) is None:
                return items

    def _send(
        self,
        method: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        **query: Any,
    ) -> httpx.Response:
        with self._wrapping_transport_errors():
            reply = self._http.request(
                method,
                path,
                content=None if body is None else json.dumps(body, default=_to_plain),
                headers={"Content-Type": "application/json", **(headers or {})},
                params=_without_none(**query),
            )
        return _raise_for_problem(reply)

    @contextmanager
    def _wrapping_transport_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            address = self._http.base_url.netloc.decode()
            raise UnreachableError(f"cannot reach the controller at {address}: {error}") from error


def api_address(client: Client) -> str:
    return str(client._http.base_url.copy_with(userinfo=b"")).rstrip("/")


def request_ticket(client: Client) -> str:
    """A secret that signs a browser in as this client, once."""
    return str(client._send("POST", "/session/tickets").json()["ticket"])


def send_code(client: Client, content: bytes) -> Document:
    with client._wrapping_transport_errors():
        reply = client._http.post(
            "/code",
            content=io.BytesIO(content),  # in chunks, each with a timeout of its own
            headers={"Content-Type": "application/zip"},
            timeout=httpx.Timeout(_TIMEOUT_SECONDS, read=None),
        )
    return _raise_for_problem(reply).json()


def fetch_code(client: Client, code_id: str) -> bytes:
    return client._send("GET", f"/code/{_segment(code_id)}").content


def _write_atomically(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_bytes(content)
        return
    target = path.resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        with suppress(FileNotFoundError):
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _path(experiment_id: str, suffix: str = "") -> str:
    return f"/experiments/{_segment(experiment_id)}{suffix}"


def _segment(text: str) -> str:
    if not text.strip("."):  # an empty id, `.` or `..` would address another route
        raise ValueError(f"{text!r} is not an id")
    return quote(text, safe="")


def _without_none(**values: Any) -> Document:
    return {name: value for name, value in values.items() if value is not None}


def _to_plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


def _raise_for_problem(reply: httpx.Response) -> httpx.Response:
    if reply.is_success:
        return reply
    reply.read()
    if reply.headers.get("content-type") == "application/problem+json":
        problem = reply.json()
        raise ApiError(reply.status_code, problem["detail"], problem["errors"])
    raise ApiError(reply.status_code, f"the server said {reply.status_code} {reply.reason_phrase}")
