"""Turns the folder that a file's `code` names into the id of a stored snapshot."""

import re
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from replayforge.api_schema.base import CODE_ID_PATTERN
from replayforge.api_schema.parsing.problems import invalid
from replayforge.cli import display
from replayforge.cli.connection import has_serving_controller
from replayforge.client import Client, Document, send_code
from replayforge.protocol.code_zip import CodeZip
from replayforge.service.host.own_code import OwnCode
from replayforge.service.settings import Settings

_SPEC_FIELDS = ("code",)
_SWEEP_FIELDS = ("base.code", "grid.code", "search.space.code.choices")


def with_code_ids(document: Document, folder: Path, inline: bool = False) -> Document:
    """Stores a spec's or sweep's code where its controller will look. `folder` has the file."""
    settings = Settings.from_environment()

    @cache
    def store(field: str, given: str) -> str:
        code = pack(settings, folder, given, field)
        if has_serving_controller(settings) and not inline:
            with Client() as client:
                return send_code(client, code.content)["id"]
        from replayforge.service.controller import idle_context

        with idle_context(settings) as context:
            context.code.add(code)
        return code.id

    for field in _SWEEP_FIELDS if "base" in document else _SPEC_FIELDS:
        document = _replace_folders(document, field.split("."), partial(store, field))
    return document


def names_folder(value: Any) -> bool:
    return isinstance(value, str) and value != "" and not re.fullmatch(CODE_ID_PATTERN, value)


def pack(settings: Settings, folder: Path, given: str, field: str = "code") -> CodeZip:
    """Packs the folder that is `given` relative to `folder`."""
    path = (folder / Path(given).expanduser()).resolve()
    try:
        code, note = OwnCode(settings.data_dir, settings.artifacts_location).pack(path)
    except ValueError as error:
        raise invalid(field, str(error)) from None
    line = f"Packed {len(code.names):,} file(s) of {path} as code {code.id[:12]}{note}"
    print(display.printable(line), file=sys.stderr)
    return code


def _replace_folders(node: Any, keys: list[str], replace: Callable[[str], str]) -> Any:
    if keys:
        if not isinstance(node, dict) or keys[0] not in node:
            return node
        return node | {keys[0]: _replace_folders(node[keys[0]], keys[1:], replace)}
    if isinstance(node, list):
        return [_replace_folders(item, [], replace) for item in node]
    return replace(node) if names_folder(node) else node
