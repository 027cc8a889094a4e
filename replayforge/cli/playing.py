"""`play`: runs a policy on this machine, and can record a video of it."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium

from replayforge.api_schema.sections import EnvSpec
from replayforge.cli import display, video
from replayforge.cli.opened_policy import episode_seeds, open_policy
from replayforge.cli.user_code import running_user_code
from replayforge.client import PolicyChoice
from replayforge.workers.envs.build import make_env
from replayforge.workers.evaluator.episodes import summarise
from replayforge.workers.evaluator.player import Player
from replayforge.workers.runtime.user_code import blaming

_MAX_FRAMES = 3000
_DEFAULT_FPS = 30


def play(
    reference: str,
    episodes: int,
    seed: int,
    checkpoint: PolicyChoice,
    record: Path | None,
    as_json: bool,
) -> None:
    write_video = video.writer_for(record.expanduser().absolute()) if record else None
    player, _, folder = open_policy(reference, checkpoint)
    seeds, env_spec = (
        episode_seeds(seed, episodes),
        player.spec.evaluation.env_from(player.spec.env),
    )
    with running_user_code(folder):
        if write_video:
            _record_video(player, env_spec, seeds[0], write_video)
        with make_env(env_spec) as env:
            outcomes = [player.score(env, episode_seed) for episode_seed in seeds]
    result = summarise(outcomes).model_dump() | {
        "returns": [outcome.total_reward for outcome in outcomes],
        "recording": str(record.expanduser().resolve()) if record else None,
    }
    if as_json:
        display.print_json(result)
    else:
        _print(result)


def _record_video(player: Player, spec: EnvSpec, seed: int, write: Callable[..., None]) -> None:
    with make_env(spec) as env:
        if "rgb_array" not in env.metadata.get("render_modes", []):
            raise ValueError(f"{spec.source} cannot be recorded: its render_modes lack rgb_array")
    rendering_spec = spec.model_copy(update={"kwargs": spec.kwargs | {"render_mode": "rgb_array"}})
    with make_env(rendering_spec) as env:
        steps = player.episode(env, seed)
        frames = (_render(env) for _ in islice(steps, _MAX_FRAMES))
        write(frames, env.metadata.get("render_fps") or _DEFAULT_FPS)
        if next(steps, None):
            print(f"The recording stops after {_MAX_FRAMES} frames.")


def _render(env: gymnasium.Env) -> Any:
    with blaming("render failed"):
        return env.render()


def _print(result: dict[str, Any]) -> None:
    returns = result["returns"]
    mean, std, low, high, length = map(
        display.number,
        (
            result["mean_return"],
            result["std_return"],
            min(returns),
            max(returns),
            result["mean_length"],
        ),
    )
    print(f"Return over {len(returns)} episodes: {mean} +- {std} ({low} to {high})")
    print(f"Mean length: {length} steps")
    if result["success_rate"] is not None:
        print(f"Success: {result['success_rate']:.0%}")
    for key, value in result["info"].items():
        print(display.printable(f"Mean {key}: {display.number(value)}"))
    if result["recording"]:
        print(f"Video of the first episode: {result['recording']}")
