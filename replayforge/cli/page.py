"""Prints the web page's address. On a terminal, and so never in a log, the address signs in."""

import logging
import sys
from contextlib import suppress

from rich.console import Console

from replayforge.client import ApiError, Client, api_address, request_ticket
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.settings import PREFIX, Settings

logger = logging.getLogger(__name__)


def announce_controller(settings: Settings, url: str) -> None:
    logger.info("Serving the web page and the API at %s (see /docs). %s", url, _hint(settings))
    if sys.stderr.isatty():
        with Client(url) as client:
            print(f"To sign in: {url}/#/experiments{_ticket_query(client)}", file=sys.stderr)


def announce(console: Console, settings: Settings, client: Client, view: str) -> None:
    """`view` is a place in the page, such as `experiments/ID`."""
    address = f"{api_address(client).removesuffix('v1')}#/{view}"
    if console.file.isatty():
        console.print(f"Web page: {address}{_ticket_query(client)}")
    else:
        console.print(f"Web page: {address}  {_hint(settings)}")


def _ticket_query(client: Client) -> str:
    with suppress(ApiError):  # such as a full disk, which must not stop the command
        return f"?ticket={request_ticket(client)}"
    return ""


def _hint(settings: Settings) -> str:
    place = f"{PREFIX}TOKEN" if settings.token else DataFolder(settings.data_dir).token_file
    return f"The token is in {place}"
