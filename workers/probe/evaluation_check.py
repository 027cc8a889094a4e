"""Tries the `evaluation` section at random, so that a mistake fails before any training."""

import math
import reprlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count, islice
from numbers import Real
from typing import Any

import gymnasium
import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.resolution import evaluation_step_limit
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.envs.build import make_env, time_limit
from replayforge.workers.envs.checked import CheckedEnv, TimeStep
from replayforge.workers.envs.differences import require_same_spaces
from replayforge.workers.envs.info import MISSING, as_number, infos_of, look_up, numeric_keys
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import EnvironmentMismatch, WorkerError

_TRIAL_STEPS = 20
_SEARCH_STEPS = 30_000  # for a key of `info` that has yet to appear
_SEARCH_SECONDS = 10.0
_MAX_LISTED_KEYS = 40


class EvaluationCheck:
    def __init__(
        self,
        spec: ExperimentSpec,
        environment: EnvironmentSpec,
        seed: int,
        warn: Callable[[Reason, str], None],
        activity: ActivityTracker | None = None,
    ) -> None:
        self._spec, self._environment, self._seed = spec, environment, seed
        self._warn, self._activity = warn, activity

    def run(self, training_env: gymnasium.Env, is_resumed: bool) -> int:
        """Returns the most steps that an evaluation episode may take."""
        with self._scoring_env(training_env) as env:
            limit = evaluation_step_limit(self._spec, time_limit(env))
            steps = self._random_steps(env, limit)
            if self._spec.evaluation.env_kwargs:
                require_same_spaces(env, self._environment, self._spec.env.ignore_observations)
                list(islice(steps, _TRIAL_STEPS))
            # A rare key that was found once must not be missed on a resume.
            if self._spec.evaluation.info and not is_resumed:
                self._find_info_keys(steps)
        return limit

    @contextmanager
    def _scoring_env(self, training_env: gymnasium.Env) -> Iterator[gymnasium.Env]:
        evaluation = self._spec.evaluation
        if not evaluation.env_kwargs:
            yield training_env
            return
        try:
            with make_env(evaluation.env_from(self._spec.env), 0, self._activity) as env:
                yield env
        except WorkerError as error:
            raise type(error)(f"with evaluation.env_kwargs, {error}") from error

    def _random_steps(self, raw_env: gymnasium.Env, limit: int) -> Iterator[TimeStep]:
        env = CheckedEnv(raw_env, self._environment, 0, self._activity)
        actions, rng = self._environment.actions, np.random.default_rng([self._seed, 1])
        for seed in count(self._seed):
            time_step = env.reset(seed)
            while not time_step.ended:
                time_step = env.step(actions.sample_env_action(rng, time_step.mask))
                time_step.ended |= env.episode_steps == limit
                yield time_step

    def _find_info_keys(self, steps: Iterator[TimeStep]) -> None:
        """Refuses a key only once an episode has ended, as a last step alone may give it."""
        unseen = dict.fromkeys(self._spec.evaluation.info, "never appears")
        offered: dict[str, None] = {}
        deadline, episodes, taken = time.monotonic() + _SEARCH_SECONDS, 0, 0
        while unseen and taken < _SEARCH_STEPS and time.monotonic() < deadline:
            time_step = next(steps)
            taken, episodes = taken + 1, episodes + time_step.ended
            for info in infos_of(time_step.info):
                offered |= dict.fromkeys(islice(numeric_keys(info), _MAX_LISTED_KEYS))
                _strike_off(unseen, info)
        if not unseen:
            return
        faults = "; ".join(f"{key!r} {fault}" for key, fault in unseen.items())
        keys = ", ".join(map(repr, islice(offered, _MAX_LISTED_KEYS))) or "none"
        message = (
            f"evaluation.info: in the info of {taken:,} random steps, {faults}. The keys that hold "
            f"a number are: {keys}."
        )
        if episodes:
            raise EnvironmentMismatch(f"{message} Give a rare key on other steps too, as None.")
        self._warn(Reason.INFO_UNREADABLE, f"{message} No episode ended, so the run goes on.")


def _strike_off(unseen: dict[str, str], info: Mapping[str, Any]) -> None:
    """None and NaN count as seen, since a better policy may earn a number there."""
    for key in list(unseen):
        if (value := look_up(info, key)) is MISSING:
            continue
        is_pending = value is None or (isinstance(value, Real) and not math.isfinite(value))
        if is_pending or as_number(value) is not None:
            del unseen[key]
        else:
            unseen[key] = f"is not one number, but {reprlib.repr(value)}"
