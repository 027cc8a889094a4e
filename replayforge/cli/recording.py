"""`dataset record`: plays a policy, and uploads its episodes as a dataset."""

import math
import re
import shutil
import tempfile
from pathlib import Path

from minari.namespace import create_namespace, list_local_namespaces

from replayforge.cli import datasets
from replayforge.cli.opened_policy import open_policy
from replayforge.cli.user_code import running_user_code
from replayforge.client import PolicyChoice
from replayforge.workers.evaluator.recording import Recorder

_MINARI_ID = r"([-\w]{2,}/)*[-\w]+-v\d+"


def record(
    policy: str,
    name: str | None,
    episodes: int,
    seed: int,
    noise: float,
    checkpoint: PolicyChoice,
    minari_id: str | None,
    as_json: bool,
) -> None:
    if not math.isfinite(noise):
        raise ValueError(f"--noise should be a finite number, not {noise}")
    minari_copy = _new_minari_folder(minari_id) if minari_id else None
    with tempfile.TemporaryDirectory(prefix="replayforge-") as scratch:
        folder = Path(scratch)
        player, _, code_folder = open_policy(policy, checkpoint)
        with running_user_code(code_folder):
            Recorder(player).record(folder, minari_id or "recorded-v0", episodes, seed, noise)
        if minari_copy:
            namespace = str(minari_id).rpartition("/")[0]
            if namespace and namespace not in list_local_namespaces():
                create_namespace(namespace)
            minari_copy.mkdir(parents=True)
            shutil.move(folder / "data", minari_copy)
        datasets.send(minari_copy or folder, player.spec.name if name is None else name, as_json)


def _new_minari_folder(minari_id: str) -> Path:
    if not re.fullmatch(_MINARI_ID, minari_id):
        raise ValueError(f"--minari-id should look like cartpole/expert-v0, not {minari_id!r}")
    if (folder := datasets.minari_folder(minari_id)).exists():
        raise ValueError(f"Minari has {minari_id} already, in {folder}")
    return folder
