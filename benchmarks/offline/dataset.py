"""The file that both sides learn from: a partly trained HalfCheetah, recorded with noise."""

import tempfile
from pathlib import Path

import minari
import numpy as np

from benchmarks.offline.commands import replayforge
from benchmarks.offline.method import TASK
from benchmarks.saved_runs import RESULTS

_PATH = RESULTS / "offline/half-cheetah.npz"
_TRAINING_STEPS, _EPISODES, _NOISE = 12_000, 100, 0.2
_MINARI_ID = "recorded-v0"


def dataset_file() -> Path:
    """Makes the file if it is missing, which takes some minutes."""
    if not _PATH.exists():
        _PATH.parent.mkdir(parents=True, exist_ok=True)
        partial = _PATH.with_suffix(".partial.npz")
        with tempfile.TemporaryDirectory() as folder:
            np.savez(partial, **_record(Path(folder)))
        partial.replace(_PATH)
    return _PATH


def mean_return(path: Path) -> float:
    with np.load(path) as arrays:
        return float(arrays["rewards"].sum() / arrays["truncations"].sum())


def _record(folder: Path) -> dict[str, np.ndarray]:
    spec = {"name": "source", "env": TASK.env, "stop": {"env_steps": _TRAINING_STEPS}}
    spec |= {"evaluation": {"every_env_steps": None, "episodes": 1}}
    replayforge(folder, "run", "-", "--inline", spec=spec)
    options = ("--episodes", _EPISODES, "--noise", _NOISE, "--minari-id", _MINARI_ID)
    replayforge(folder, "dataset", "record", "source", *options)
    episodes = list(minari.MinariDataset(folder / "minari" / _MINARI_ID / "data"))
    columns = {"observations": np.float32(np.concatenate([x.observations[:-1] for x in episodes]))}
    for name in ("actions", "rewards", "terminations", "truncations"):
        columns[name] = np.concatenate([getattr(episode, name) for episode in episodes])
    return columns


if __name__ == "__main__":
    print(f"{dataset_file()}: a mean return of {mean_return(dataset_file()):,.0f}")
