"""Finds a controller for a command, or stands in for one that is not running."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from replayforge._client import ApiError, Client, Document
from replayforge._service.folder import DataFolder
from replayforge._service.settings import Settings

if TYPE_CHECKING:
    from replayforge._service.api.context import Context


def has_controller(settings: Settings) -> bool:
    return bool(settings.url or DataFolder(settings.data_dir).live_controller())


def has_lasting_controller(settings: Settings) -> bool:
    """Not one that another `run` started, which ends with that run."""
    address = DataFolder(settings.data_dir).live_controller()
    return bool(settings.url or (address and not address.is_temporary))


def is_attended(settings: Settings, experiment_id: str) -> bool:
    """Whether the folder's controller, or a command that runs it by itself, is alive."""
    if has_controller(settings):
        return True
    from replayforge._service.controller import idle_context

    with idle_context(settings) as context:
        owner = context.store.get(experiment_id).owner
    return owner is not None and owner.is_alive()


@contextmanager
def connect(settings: Settings) -> Iterator[Client]:
    """Without a lasting controller, serves the folder's records for the length of the command."""
    if has_lasting_controller(settings):
        with Client() as client:
            yield client
        return
    from replayforge._service.controller import idle_context

    with idle_context(settings) as context, private_client(context) as client:
        yield client


@contextmanager
def private_client(context: "Context") -> Iterator[Client]:
    """A client of routes that this process serves to itself alone."""
    from replayforge._service.api.server import serving

    token = secrets.token_urlsafe(32)
    with serving(context, token) as url, Client(url, token) as client:
        yield client


def settle(settings: Settings, experiment_id: str) -> None:
    """Brings about a recorded wish, if no controller is there to do it."""
    if has_controller(settings):
        return
    from replayforge._service.controller import FolderBusy, folder_controller
    from replayforge._service.records import now

    with suppress(FolderBusy), folder_controller(settings, admits_since=now()) as controller:
        controller.settle(experiment_id)


def find(client: Client, reference: str, must_be_unique: bool = False) -> Document:
    """By id, or else the newest with that name."""
    try:
        return client.get(reference)
    except ApiError as error:
        if error.status not in (404, 405):
            raise
    named = client.experiments(name=reference)
    if not named:
        raise ValueError(f"no experiment has the id or the name {reference!r}")
    if must_be_unique and len(named) > 1:
        choices = ", ".join(f"{match['id']} ({match['state']})" for match in named[:10])
        raise ValueError(f"{len(named)} experiments are named {reference!r}; use an id: {choices}")
    return named[0]
