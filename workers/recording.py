"""Plays a trained policy, and writes its episodes as a Minari dataset."""

import copy
from collections.abc import Mapping, Sequence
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

from replayforge._api_schema.environment import MASK_KEY, DiscreteActions
from replayforge._api_schema.spec import ExperimentSpec
from replayforge._exchange.artifacts import MANIFEST, unpack
from replayforge._policy import archive, codec
from replayforge._policy.policy import Policy
from replayforge._workers.envs.build import make_env
from replayforge._workers.envs.checked import random_actions


class Recorder:
    def __init__(self, policy_zip: bytes) -> None:
        """Imports nothing that the zip names."""
        self._policy = Policy(policy_zip)
        files = unpack(policy_zip)
        self._environment = archive.PolicyManifest.model_validate_json(files[MANIFEST]).environment
        self.spec = ExperimentSpec.model_validate_json(files[archive.SPEC])

    def record(self, folder: Path, minari_id: str, episodes: int, seed: int, noise: float) -> None:
        """`noise` is the chance of a random discrete action, or a continuous one's deviation."""
        if isinstance(self._environment.actions, DiscreteActions) and noise > 1:
            raise ValueError(f"noise is the chance of a random action here, so not {noise:g}")
        rng = np.random.default_rng(seed)
        with make_env(self.spec.env) as env:
            storage = MinariStorage.new(
                folder / "data",
                env.observation_space,
                env.action_space,
                _portable_spec(env),
                jpeg_encoding=False,  # a clone must see what the policy saw
            )
            storage.update_episodes(self._play(env, rng, noise) for _ in range(episodes))
        storage.update_metadata(
            {
                "dataset_id": minari_id,
                "minari_version": minari.__version__,
                "algorithm_name": self.spec.agent.type,
                "description": f"Replayforge policy {self.spec.name}, seed {seed}, noise {noise:g}",
            }
        )

    def _play(self, env: gymnasium.Env, rng: np.random.Generator, noise: float) -> EpisodeBuffer:
        seed = int(rng.integers(2**31))
        observation, info = env.reset(seed=seed)
        # Copies, since an environment may reuse its buffers.
        observations, masks = [copy.deepcopy(observation)], [self._mask(observation, info)]
        steps: list[tuple[Any, float, bool, bool]] = []
        state = reward = None
        terminated = truncated = False
        while not (terminated or truncated):
            mask = masks[-1] if self._environment.mask_source else None
            action, state = self._policy.act(observation, state, mask, reward)
            action = self._disturb(action, masks[-1], rng, noise)
            observation, given, terminated, truncated, info = env.step(copy.copy(action))
            reward = codec.encode_reward(given)
            truncated = truncated or len(steps) + 1 == self.spec.evaluation.max_episode_steps
            steps.append((action, reward, bool(terminated), bool(truncated)))
            observations.append(copy.deepcopy(observation))
            masks.append(self._mask(observation, info))
        actions, rewards, terminations, truncations = map(np.array, zip(*steps, strict=True))
        has_masks = self._environment.mask_source == "info"
        return EpisodeBuffer(
            seed=seed,
            observations=_stack(env.observation_space, observations),
            actions=actions,
            rewards=rewards,
            terminations=terminations,
            truncations=truncations,
            infos={MASK_KEY: np.array(masks, np.int8)} if has_masks else {},
        )

    def _mask(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray:
        environment = self._environment
        given = info.get(MASK_KEY) if environment.mask_source == "info" else None
        mask = codec.encode_mask(environment, observation, given)
        return np.ones(environment.actions.size, bool) if mask is None else mask

    def _disturb(
        self, action: Any, mask: np.ndarray, rng: np.random.Generator, noise: float
    ) -> Any:
        environment, space = self._environment, self._environment.actions
        if isinstance(space, DiscreteActions):
            [other] = codec.decode_actions(
                environment, random_actions(environment, mask[None], rng)
            )
            return other if rng.random() < noise else action
        low, high = np.reshape(space.low, space.shape), np.reshape(space.high, space.shape)
        moved = action + rng.normal(0, noise, space.shape) * (high - low) / 2
        return np.asarray(np.clip(moved, low, high), space.dtype)


def _portable_spec(env: gymnasium.Env) -> EnvSpec | None:
    """None for an environment that JSON cannot describe, such as one registered by its class."""
    with suppress(TypeError, ValueError):
        return EnvSpec.from_json(env.spec.to_json()) if env.spec else None
    return None


def _stack(space: gymnasium.Space, values: Sequence[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {str(key): _stack(space[key], [one[key] for one in values]) for key in space}
    if isinstance(space, spaces.Tuple):
        return tuple(_stack(part, [one[i] for one in values]) for i, part in enumerate(space))
    return np.array(values, space.dtype)
