"""What the shell offers for an argument that names something stored."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from replayforge.client import Client, Document

_PLAIN = re.compile(r"\w[\w.+/-]*")  # the shell puts an offer on the line as it is, unquoted


def experiments(incomplete: str) -> list[str]:
    return _offers(lambda client: client.experiments(), incomplete)


def sweeps(incomplete: str) -> list[str]:
    return _offers(lambda client: client.sweeps(), incomplete)


def either(incomplete: str) -> list[str]:
    return _offers(lambda client: client.sweeps() + client.experiments(), incomplete)


def _offers(search: Callable[["Client"], list["Document"]], incomplete: str) -> list[str]:
    from replayforge.cli.connection import connect
    from replayforge.service.settings import Settings

    # An error here would garble the line that is being typed. The command will report it.
    with suppress(Exception), connect(Settings.from_environment()) as client:
        words = (item[key] for item in search(client) for key in ("name", "id"))
        return [w for w in dict.fromkeys(words) if w.startswith(incomplete) and _PLAIN.fullmatch(w)]
    return []
