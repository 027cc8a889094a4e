"""Runs an exported policy in its environment, outside any experiment."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.policy import archive
from replayforge.policy.policy import Policy
from replayforge.protocol.artifacts import MANIFEST, unpack
from replayforge.protocol.messages import Score
from replayforge.workers.envs.checked import CheckedEnv, TimeStep, success_in


class Turn(NamedTuple):
    """An observation, and the action and reward that led to it, if any did."""

    observation: Any
    mask: np.ndarray
    info: Mapping[str, Any]
    action: Any = None
    reward: float | None = None
    terminated: bool = False
    truncated: bool = False


class Outcome(NamedTuple):
    total_reward: float
    length: int
    success: bool | None


class Player:
    def __init__(self, policy_zip: bytes) -> None:
        """Imports nothing that the zip names."""
        self._policy = Policy(policy_zip)
        files = unpack(policy_zip)
        self.environment = archive.PolicyManifest.model_validate_json(files[MANIFEST]).environment
        self.spec = ExperimentSpec.model_validate_json(files[archive.SPEC])

    def episode(
        self,
        env: gymnasium.Env,
        seed: int,
        disturb: Callable[[Any, np.ndarray], Any] = lambda action, _: action,
    ) -> Iterator[Turn]:
        """Yields before the environment moves on. `disturb` takes an action and its mask."""
        checked, state = CheckedEnv(env, self.environment, 0), None
        turn = self._turn(checked.reset(seed))
        yield turn
        while not (turn.terminated or turn.truncated):
            mask = turn.mask if self.environment.mask_source else None
            action, state = self._policy.act(turn.observation, state, mask, turn.reward)
            action = disturb(action, turn.mask)
            time_step = checked.step(copy.copy(action))
            is_cut = checked.episode_steps == self.spec.evaluation.max_episode_steps
            turn = self._turn(time_step)._replace(
                action=action,
                reward=time_step.reward,
                terminated=time_step.terminated,
                truncated=(time_step.ended or is_cut) and not time_step.terminated,
            )
            yield turn

    def score(self, env: gymnasium.Env, seed: int) -> Outcome:
        total, length = 0.0, -1
        for turn in self.episode(env, seed):
            total, length = total + (turn.reward or 0.0), length + 1
        return Outcome(total, length, success_in(turn.info))

    def _turn(self, time_step: TimeStep) -> Turn:
        everything = np.ones(self.environment.actions.size, bool)
        mask = everything if time_step.mask is None else time_step.mask
        return Turn(copy.deepcopy(time_step.raw_observation), mask, time_step.info)


def summarise(outcomes: list[Outcome]) -> Score:
    returns, lengths, successes = zip(*outcomes, strict=True)
    reported = any(success is not None for success in successes)
    return Score(
        mean_return=float(np.mean(returns)),
        std_return=float(np.std(returns)),
        mean_length=float(np.mean(lengths)),
        success_rate=sum(success or 0 for success in successes) / len(outcomes)
        if reported
        else None,
        episodes=len(outcomes),
    )
