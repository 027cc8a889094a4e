"""`play`, and opening the policy that a command names."""

import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from replayforge.cli import display, video
from replayforge.cli.connection import connect, find
from replayforge.cli.user_code import running_user_code
from replayforge.client import PolicyChoice
from replayforge.service.allowed_modules import check_modules
from replayforge.service.settings import Settings
from replayforge.workers.envs.build import make_env
from replayforge.workers.evaluator.player import Player, summarise
from replayforge.workers.runtime.user_code import blaming

_MOST_FRAMES = 3000
_USUAL_FPS = 30


def play(
    reference: str,
    episodes: int,
    seed: int,
    checkpoint: PolicyChoice,
    record: Path | None,
    as_json: bool,
) -> None:
    write_film = video.writer_for(record.expanduser()) if record else None
    player = open_policy(reference, checkpoint)
    seeds = np.random.default_rng(seed).integers(2**31, size=episodes).tolist()
    with running_user_code():
        if write_film:
            _film(player, seeds[0], write_film)
        with make_env(player.spec.env) as env:
            outcomes = [player.score(env, episode_seed) for episode_seed in seeds]
    result = summarise(outcomes).model_dump() | {
        "returns": [outcome.total_reward for outcome in outcomes],
        "recording": str(record.expanduser().resolve()) if record else None,
    }
    if as_json:
        display.print_json(result)
    else:
        _print(result)


def _film(player: Player, seed: int, write: Callable[..., None]) -> None:
    spec = player.spec.env
    with make_env(spec) as env:
        if "rgb_array" not in env.metadata.get("render_modes", []):
            raise ValueError(f"{spec.id} cannot be recorded: its render_modes lack rgb_array")
    shown = spec.model_copy(update={"kwargs": spec.kwargs | {"render_mode": "rgb_array"}})
    with make_env(shown) as env:
        turns = player.episode(env, seed)
        frames = (_render(env) for _ in islice(turns, _MOST_FRAMES))
        write(frames, env.metadata.get("render_fps") or _USUAL_FPS)
        if next(turns, None):
            print(f"The recording stops after {_MOST_FRAMES} frames.")


def _render(env: gymnasium.Env) -> Any:
    with blaming("render failed"):
        return env.render()


def open_policy(reference: str, checkpoint: PolicyChoice) -> Player:
    settings, path = Settings.from_environment(), Path(reference).expanduser()
    if path.suffix == ".zip" or (path.is_file() and not reference.isalnum()):
        player = Player(path.read_bytes())
        # A zip may come from anyone, and the modules of its environment would run here.
        modules = {k: v for k, v in player.spec.imported_modules().items() if k.startswith("env.")}
        check_modules(modules, settings.allowed_modules, "REPLAYFORGE_ALLOWED_MODULES")
        return player
    with connect(settings) as client, tempfile.TemporaryDirectory() as folder:
        experiment_id = find(client, reference)["id"]
        path = client.export(experiment_id, Path(folder, "policy.zip"), checkpoint=checkpoint)
        return Player(path.read_bytes())


def _print(result: dict[str, Any]) -> None:
    returns = result["returns"]
    mean, spread, least, most, length = map(
        display.number,
        (
            result["mean_return"],
            result["std_return"],
            min(returns),
            max(returns),
            result["mean_length"],
        ),
    )
    print(f"Return over {len(returns)} episodes: {mean} +- {spread} ({least} to {most})")
    print(f"Mean length: {length} steps")
    if result["success_rate"] is not None:
        print(f"Success: {result['success_rate']:.0%}")
    if result["recording"]:
        print(f"The first episode: {result['recording']}")
