"""Opens the policy that a command names: an experiment's, or an exported zip."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.cli import code_upload, conditions, local_code, spec_folder
from replayforge.cli.connection import connect, find
from replayforge.client import PolicyChoice
from replayforge.service.api.allowed_modules import check_modules
from replayforge.service.settings import Settings
from replayforge.workers.evaluator.player import Player


class OpenedPolicy(NamedTuple):
    player: Player
    experiment_id: str | None  # None for a zip
    folder: Path | None  # for `running_user_code`


def open_policy(
    reference: str, checkpoint: PolicyChoice, code: Path | None = None, changes: Sequence[str] = ()
) -> OpenedPolicy:
    """`code` is a folder that takes the place of the run's own, for the spec with `changes`."""
    settings, path = Settings.from_environment(), Path(reference).expanduser()
    experiment_id = folder = None
    if path.suffix == ".zip" or (path.is_file() and not reference.isalnum()):
        player = Player(path.read_bytes())
    else:
        with connect(settings) as client, tempfile.TemporaryDirectory() as scratch:
            experiment_id = find(client, reference)["id"]
            path = client.export(experiment_id, Path(scratch, "policy.zip"), checkpoint=checkpoint)
            player = Player(path.read_bytes())
        folder = spec_folder.remembered(settings, experiment_id)
    modules = _env_modules(player.spec)
    # A zip may come from anyone, and its environment's code will run.
    allowed = [*settings.allowed_modules, *(modules.values() if experiment_id else ())]
    snapshot, code_id = None, player.spec.code if experiment_id and not code else None
    if code:
        snapshot = code_upload.pack(settings, Path.cwd(), str(code))
        trained, modules = modules, _env_modules(conditions.with_overrides(player.spec, changes))
        allowed += set(modules.values()) - set(trained.values())
    check_modules(
        modules, allowed, "REPLAYFORGE_ALLOWED_MODULES", snapshot.modules() if snapshot else None
    )
    if code_id and (modules or local_code.is_trusted(settings, code_id)):
        snapshot = local_code.fetch_trusted(settings, code_id)
    if snapshot:
        folder = local_code.unpacked(snapshot, modules.values())
    elif not (folder and folder.is_dir()):
        folder = spec_folder.needed(Path.cwd(), modules.values())
    return OpenedPolicy(player, experiment_id, folder)


def _env_modules(spec: ExperimentSpec) -> dict[str, str]:
    return {field: x for field, x in spec.imported_modules().items() if field.startswith("env.")}


def episode_seeds(seed: int, episodes: int) -> list[int]:
    """`play` and `evaluate` share these, so one seed gives both the same episodes."""
    return np.random.default_rng(seed).integers(2**31, size=episodes).tolist()
