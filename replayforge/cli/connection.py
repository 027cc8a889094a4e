"""Connects a command to a controller, and looks up experiments and sweeps by id or name."""

import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.client import ApiError, Client, Document
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.settings import Settings

if TYPE_CHECKING:
    from replayforge.service.api.context import Context


class NotFound(ValueError):
    def __init__(self, kind: str, reference: str) -> None:
        super().__init__(f"no {kind} has the id or the name {reference!r}")


def has_controller(settings: Settings) -> bool:
    return bool(settings.url or DataFolder(settings.data_dir).live_controller())


def has_serving_controller(settings: Settings) -> bool:
    """Whether `serve` is running or a URL is set. The temporary controller of `run` is neither."""
    address = DataFolder(settings.data_dir).live_controller()
    return bool(settings.url or (address and not address.is_temporary))


def is_supervised(settings: Settings, experiment_id: str) -> bool:
    """Whether a controller, or a `run` command that owns the experiment, is alive."""
    if has_controller(settings):
        return True
    from replayforge.service.controller import idle_context

    with idle_context(settings) as context:
        command = context.store.get(experiment_id).command
    return command is not None and command.is_alive()


@contextmanager
def connect(settings: Settings) -> Iterator[Client]:
    """A client of the serving controller, or else of an API served just for this command."""
    if has_serving_controller(settings):
        with Client() as client:
            yield client
        return
    from replayforge.service.controller import idle_context
    from replayforge.service.host.own_code import OwnCode

    settings.own_code.update(OwnCode(settings.data_dir, settings.artifacts_location).packed_ids())
    with idle_context(settings) as context, private_client(context) as client:
        yield client


@contextmanager
def private_client(context: "Context") -> Iterator[Client]:
    """Serves the API inside this process, under a token that only the returned client has.
    A command that trains takes the usual token, so that its user can sign in to the web page."""
    from replayforge.service.api.server import own_token, serving

    token = own_token(context.settings) if context.command else ""
    if not token or context.store.tokens.find(token):  # a named token must not become an admin's
        token = secrets.token_urlsafe(32)
    with serving(context, token) as url, Client(url, token) as client:
        yield client


def apply_requests(settings: Settings, ids: Collection[str]) -> None:
    """Carries out pending suspends, cancels and deletes, if no controller is running to do so."""
    if has_controller(settings):
        return
    from replayforge.service.controller import FolderBusy, folder_controller
    from replayforge.service.lifecycle.records import now

    with suppress(FolderBusy), folder_controller(settings, admits_since=now()) as controller:
        controller.settle(ids)


def find(client: Client, reference: str, must_be_unique: bool = False) -> Document:
    """The experiment with this id, or else the newest one with this name."""
    return pick(
        "experiment", reference, matches(client.get, client.experiments, reference), must_be_unique
    )


def find_spec(reference: str) -> ExperimentSpec | None:
    """The spec of the experiment with this id or unique name."""
    with connect(Settings.from_environment()) as client:
        found = matches(client.get, client.experiments, reference)
    return ExperimentSpec.model_validate(found[0]["spec"]) if len(found) == 1 else None


def find_sweep(client: Client, reference: str, must_be_unique: bool = False) -> Document:
    found = matches(client.get_sweep, client.sweeps, reference)
    return client.get_sweep(pick("sweep", reference, found, must_be_unique)["id"])


def matches(
    get: Callable[[str], Document], search: Callable[..., list[Document]], reference: str
) -> list[Document]:
    """The item with this id, or else those with this name, newest first: the caller's, if any."""
    try:
        if (found := get(reference))["id"] == reference:
            return [found]
    except ApiError as error:
        if error.status not in (404, 405):
            raise
    return search(name=reference, mine=True) or search(name=reference)


def pick(kind: str, reference: str, found: list[Document], must_be_unique: bool) -> Document:
    if not found:
        raise NotFound(kind, reference)
    if must_be_unique and len(found) > 1:
        choices = ", ".join(f"{x['id']} ({x.get('state', x['created_at'])})" for x in found[:10])
        raise ValueError(f"{len(found)} {kind}s are named {reference!r}; use an id: {choices}")
    return found[0]
