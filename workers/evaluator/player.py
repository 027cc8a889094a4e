"""Runs an exported policy in its environment, outside any experiment."""

from collections.abc import Iterator

import gymnasium

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.policy import archive
from replayforge.policy.policy import open_policy_zip
from replayforge.workers.envs.checked import CheckedEnv, TimeStep
from replayforge.workers.evaluator.behaviours import (
    ActionSelector,
    Behaviour,
    by_policy,
    finite_greedy,
)
from replayforge.workers.evaluator.episodes import EpisodeRunner, Outcome


class Player:
    def __init__(self, policy_zip: bytes) -> None:
        """Imports none of the modules that the zip's spec names."""
        files, self.environment, self._graph = open_policy_zip(policy_zip)
        self.spec = ExperimentSpec.model_validate_json(files[archive.SPEC])

    def runner(self, env: gymnasium.Env) -> EpisodeRunner:
        return EpisodeRunner(CheckedEnv(env, self.environment, 0), self.spec.evaluation)

    def behaviour(self, select_action: ActionSelector | None = None) -> Behaviour:
        select_action = select_action or finite_greedy(self.environment.actions)
        return by_policy(self.environment, self._graph, select_action)

    def episode(
        self, env: gymnasium.Env, seed: int, select_action: ActionSelector | None = None
    ) -> Iterator[TimeStep]:
        return self.runner(env).steps(self.behaviour(select_action), seed)

    def score(self, env: gymnasium.Env, seed: int) -> Outcome:
        return self.runner(env).play(self.behaviour(), seed)
