"""Runs an exported policy in its environment, outside any experiment."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import gymnasium

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.policy import archive
from replayforge.policy.graph import PolicyOutput
from replayforge.policy.policy import open_policy_zip, require_finite
from replayforge.workers.envs.checked import CheckedEnv, TimeStep
from replayforge.workers.evaluator.episodes import ActionSelector, Outcome, play_episode


class Player:
    def __init__(self, policy_zip: bytes) -> None:
        """Imports none of the modules that the zip's spec names."""
        files, self.environment, self._graph = open_policy_zip(policy_zip)
        self.spec = ExperimentSpec.model_validate_json(files[archive.SPEC])

    def episode(
        self, env: gymnasium.Env, seed: int, select_action: ActionSelector | None = None
    ) -> Iterator[TimeStep]:
        return self._play(CheckedEnv(env, self.environment, 0), seed, select_action)

    def score(self, env: gymnasium.Env, seed: int) -> Outcome:
        checked = CheckedEnv(env, self.environment, 0)
        [last_step] = deque(self._play(checked, seed, None), maxlen=1)
        return Outcome.of(checked, last_step)

    def greedy_action(self, output: PolicyOutput, _: TimeStep) -> Any:
        require_finite(output)
        return self.environment.actions.decode(output.action)[0]

    def _play(
        self, env: CheckedEnv, seed: int, select_action: ActionSelector | None
    ) -> Iterator[TimeStep]:
        max_steps = self.spec.evaluation.max_episode_steps
        return play_episode(env, self._graph, seed, max_steps, select_action or self.greedy_action)
