"""Shell completion of the ids and names of experiments and sweeps."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from replayforge.client import Client, Document

_SHELL_SAFE = re.compile(r"\w[\w.+/-]*")  # the shell inserts a completion without quoting it


def experiments(incomplete: str) -> list[str]:
    return _completions(lambda client: client.experiments(), incomplete)


def sweeps(incomplete: str) -> list[str]:
    return _completions(lambda client: client.sweeps(), incomplete)


def experiments_and_sweeps(incomplete: str) -> list[str]:
    return _completions(lambda client: client.sweeps() + client.experiments(), incomplete)


def _completions(search: Callable[["Client"], list["Document"]], incomplete: str) -> list[str]:
    from replayforge.cli.connection import connect
    from replayforge.service.settings import Settings

    # Printing an error would garble the line being typed. The command itself will report it.
    with suppress(Exception), connect(Settings.from_environment()) as client:
        words = (item[key] for item in search(client) for key in ("name", "id"))
        return [
            w for w in dict.fromkeys(words) if w.startswith(incomplete) and _SHELL_SAFE.fullmatch(w)
        ]
    return []
