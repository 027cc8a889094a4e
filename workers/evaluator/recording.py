"""Plays a trained policy, and writes its episodes as a Minari dataset."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium
import minari
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from replayforge.api_schema.environment import MASK_KEY
from replayforge.policy.graph import PolicyOutput
from replayforge.policy.policy import require_finite
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.checked import TimeStep
from replayforge.workers.envs.ignored import without_keys
from replayforge.workers.evaluator.player import Player


class Recorder:
    def __init__(self, player: Player) -> None:
        self._player, self._environment, self._spec = player, player.environment, player.spec

    def record(self, folder: Path, minari_id: str, episodes: int, seed: int, noise: float) -> None:
        """`noise` is the chance that a choice is random, and the deviation of an amount."""
        rng = np.random.default_rng(seed)
        with make_env(self._spec.env) as env:
            storage = MinariStorage.new(
                folder / "data",
                self._kept_observations(env),
                env.action_space,
                _portable_spec(env),
                jpeg_encoding=False,  # JPEG is lossy, and imitation needs exact pixels
            )
            storage.update_episodes(self._play(env, rng, noise) for _ in range(episodes))
        storage.update_metadata(
            {
                "dataset_id": minari_id,
                "minari_version": minari.__version__,
                "algorithm_name": self._spec.agent.type,
                "description": f"Policy {self._spec.name}, seed {seed}, noise {noise:g}",
            }
        )

    def _kept_observations(self, env: gymnasium.Env) -> gymnasium.Space:
        return without_keys(env.observation_space, self._spec.env.ignore_observations)

    def _play(self, env: gymnasium.Env, rng: np.random.Generator, noise: float) -> EpisodeBuffer:
        seed = int(rng.integers(2**31))
        space, actions = self._environment.actions, []

        def select_action(output: PolicyOutput, time_step: TimeStep) -> Any:
            require_finite(output)
            actions.extend(space.decode(space.add_noise(output.action, time_step.mask, rng, noise)))
            return copy.deepcopy(actions[-1])  # an environment may change its argument

        observations, masks, rewards = [], [], []
        for time_step in self._player.episode(env, seed, select_action):
            observations.append(copy.deepcopy(time_step.raw_observation))
            masks.append(
                np.ones(space.mask_size, bool) if time_step.mask is None else time_step.mask
            )
            rewards.append(time_step.reward)
        is_last = np.arange(len(actions)) == len(actions) - 1
        has_masks = self._environment.mask_source in ("info", "method")
        return EpisodeBuffer(
            seed=seed,
            observations=_stack(self._kept_observations(env), observations),
            actions=_stack(env.action_space, actions),
            rewards=np.array(rewards[1:]),
            terminations=is_last & time_step.terminated,
            truncations=is_last & (not time_step.terminated),
            infos={MASK_KEY: np.array(masks, np.int8)} if has_masks else {},
        )


def _portable_spec(env: gymnasium.Env) -> EnvSpec | None:
    """The environment's Gymnasium spec, or None if it has no JSON form, as with a class."""
    with suppress(TypeError, ValueError):
        return EnvSpec.from_json(env.spec.to_json()) if env.spec else None
    return None


def _stack(space: gymnasium.Space, values: Sequence[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {str(key): _stack(space[key], [one[key] for one in values]) for key in space}
    if isinstance(space, spaces.Tuple):
        return tuple(_stack(part, [one[i] for one in values]) for i, part in enumerate(space))
    return np.array([np.reshape(one, space.shape or ()) for one in values]).astype(space.dtype)
