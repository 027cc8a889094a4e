"""Runs a spec's `code` inside a command, if it is the user's own or they have allowed it."""

import atexit
from collections.abc import Iterable
from pathlib import Path

from replayforge.cli.connection import has_serving_controller
from replayforge.client import Client, fetch_code
from replayforge.protocol.code_store import verified
from replayforge.protocol.code_zip import CodeZip
from replayforge.service.host.own_code import OwnCode
from replayforge.service.settings import Settings
from replayforge.workers.runtime.errors import FileDamaged, PluginInvalid
from replayforge.workers.runtime.working_copy import WorkingCopy, require_unhidden, stored_code


def is_trusted(settings: Settings, code_id: str) -> bool:
    own = OwnCode(settings.data_dir, settings.artifacts_location)
    return settings.allow_code or code_id in own.packed_ids()


def require_trusted(settings: Settings, code_id: str) -> None:
    if not is_trusted(settings, code_id):
        raise ValueError(
            f"the code {code_id[:12]} was not packed on this machine, and would run here with "
            "your rights. To allow that, set REPLAYFORGE_ALLOW_CODE=true"
        )


def fetch_trusted(settings: Settings, code_id: str) -> CodeZip:
    """From this machine's artifacts, or else from the serving controller."""
    require_trusted(settings, code_id)
    try:
        return stored_code(settings.artifacts_location, code_id)
    except FileDamaged as error:
        if not has_serving_controller(settings):
            raise ValueError(str(error)) from None
    with Client() as client:
        return verified(fetch_code(client, code_id), code_id)


def unpacked(code: CodeZip, modules: Iterable[str] = ()) -> Path:
    """A folder for `running_user_code`, which lasts until the command ends. Those of the
    `modules` that it holds must be imported from it."""
    copy = WorkingCopy(code)
    atexit.register(copy.close)
    try:
        require_unhidden(copy.path, modules)
    except PluginInvalid as error:
        raise ValueError(str(error)) from None
    return copy.path
