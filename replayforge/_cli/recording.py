"""`dataset record`."""

import math
import re
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from replayforge._cli import datasets
from replayforge._cli.connection import connect, find
from replayforge._service.api.security import check_modules
from replayforge._service.settings import Settings
from replayforge._workers.errors import WorkerError
from replayforge._workers.recording import Recorder

_MINARI_ID = r"([-\w]{2,}/)*[-\w]+-v\d+"


def record(
    policy: str,
    name: str | None,
    episodes: int,
    seed: int,
    noise: float,
    checkpoint: Any,
    minari_id: str | None,
    as_json: bool,
) -> None:
    if not math.isfinite(noise):
        raise ValueError(f"--noise should be a finite number, not {noise}")
    kept = _new_minari_folder(minari_id) if minari_id else None
    with tempfile.TemporaryDirectory(prefix="replayforge-") as scratch:
        folder = Path(scratch)
        recorder = _open_policy(policy, checkpoint, folder)
        try:
            with redirect_stdout(sys.stderr):  # what the environment prints is not the answer
                recorder.record(folder, minari_id or "recorded-v0", episodes, seed, noise)
        except WorkerError as error:
            raise ValueError(str(error)) from error
        if kept:
            kept.mkdir(parents=True)
            shutil.move(folder / "data", kept)
        datasets.send(kept or folder, recorder.spec.name if name is None else name, as_json)


def _new_minari_folder(minari_id: str) -> Path:
    if not re.fullmatch(_MINARI_ID, minari_id):
        raise ValueError(f"--minari-id should look like cartpole/expert-v0, not {minari_id!r}")
    if (folder := datasets.minari_folder(minari_id)).exists():
        raise ValueError(f"Minari has {minari_id} already, in {folder}")
    return folder


def _open_policy(reference: str, checkpoint: Any, scratch: Path) -> Recorder:
    settings, path = Settings.from_environment(), Path(reference).expanduser()
    if path.suffix == ".zip" or (path.is_file() and not reference.isalnum()):
        recorder = Recorder(path.read_bytes())
        # A zip may come from anyone, and the modules of its environment would run here.
        check_modules(recorder.spec, settings.allowed_modules, "REPLAYFORGE_ALLOWED_MODULES")
        return recorder
    with connect(settings) as client:
        experiment_id = find(client, reference)["id"]
        path = client.export(experiment_id, scratch / "policy.zip", checkpoint=checkpoint)
    return Recorder(path.read_bytes())
