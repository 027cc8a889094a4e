"""Resolves `actors.vectorization`, by playing an id's vector environment beside its plain one."""

import logging
from contextlib import closing

import gymnasium
import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.sections import EnvSpec
from replayforge.api_schema.sections.resources import MIN_NATIVE_ENVS
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.policy.codec import leaf_arrays
from replayforge.workers.envs.build import make_env, make_vector_env, time_limit
from replayforge.workers.envs.checked import CheckedEnv, TimeStep
from replayforge.workers.envs.native import NativeEnvs
from replayforge.workers.envs.vector import TimeSteps
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import EnvironmentMismatch, WorkerError

log = logging.getLogger(__name__)

_SEED = 0  # not the run's, so that runs which differ only in their seed get one answer
_STEPS = 300
_MAX_STEPS = 2000  # taken if no episode has ended sooner
_SHORT_LIMIT = 5  # random play may never reach the real time limit
_SHORT_STEPS = 20
_ROUNDING, _NEAR_ZERO = 1e-5, 1e-7  # arithmetic on arrays may round differently
_PLAIN_ONLY = ("path", "wrappers", "preprocessing", "end_on_life_loss", "action_repeat")


class VectorCheck:
    def __init__(
        self,
        spec: ExperimentSpec,
        env: gymnasium.Env,
        environment: EnvironmentSpec,
        activity: ActivityTracker | None = None,
    ) -> None:
        self._spec, self._env, self._environment = spec, env, environment
        self._activity = activity

    def vectorization(self) -> str:
        """Raises `EnvironmentMismatch` if the spec asks for `native`, and that cannot be had."""
        actors = self._spec.actors
        if actors.vectorization not in ("auto", "native"):
            return actors.vectorization
        is_auto = actors.vectorization == "auto"
        if is_auto and (not actors.count or actors.envs < MIN_NATIVE_ENVS):
            return "sync"
        try:
            self._verify()
        except WorkerError as obstacle:
            if not is_auto:
                message = f"actors.vectorization cannot be native: {obstacle}"
                raise EnvironmentMismatch(message) from obstacle
            log.info("actors.vectorization is sync, and not native: %s", obstacle)
            return "sync"
        return "native"

    def _verify(self) -> None:
        spec = self._spec.env
        for name in _PLAIN_ONLY:
            if getattr(spec, name) != (field := EnvSpec.model_fields[name]).default:
                raise EnvironmentMismatch(f"env.{field.alias or name} needs plain environments")
        if not getattr(self._env.unwrapped.spec, "vector_entry_point", None):
            raise EnvironmentMismatch(f"{spec.id} is registered with no vector_entry_point")
        self._try_all_envs()
        if time_limit(self._env):
            self._compare(spec, _STEPS, _STEPS)
            kwargs = {key: x for key, x in spec.kwargs.items() if key != "max_episode_steps"}
            short = spec.replace(kwargs=kwargs, max_episode_steps=_SHORT_LIMIT)
            self._compare(short, _SHORT_STEPS, _SHORT_STEPS)
        elif not self._compare(spec, _STEPS, _MAX_STEPS):
            raise EnvironmentMismatch(
                f"no episode ended in {_MAX_STEPS:,} random steps, so resets could not be compared"
            )

    def _try_all_envs(self) -> None:
        """Checks the spaces, and the form of the results with as many rows as an actor has."""
        count, plain, rng = self._spec.actors.envs, self._env, np.random.default_rng(_SEED)
        with closing(make_vector_env(self._spec.env, count, self._activity)) as vector:
            for name in ("observation_space", "action_space"):
                if (space := getattr(vector, f"single_{name}", None)) != getattr(plain, name):
                    raise EnvironmentMismatch(
                        f"the vector environment's single_{name} is {space}, and not "
                        f"{getattr(plain, name)}"
                    )
            native = NativeEnvs(vector, self._environment, _SEED, self._activity)
            steps = native.reset()
            for _ in range(_SHORT_STEPS):
                steps = native.step(self._environment.actions.sample(rng, count, steps.mask))

    def _compare(self, spec: EnvSpec, min_steps: int, max_steps: int) -> bool:
        """Plays a vector of one beside a plain environment. Returns whether both were reset."""
        environment, activity = self._environment, self._activity
        space, rng, was_reset = environment.actions, np.random.default_rng(_SEED), False
        with (
            closing(make_vector_env(spec, 1, activity)) as vector,
            closing(CheckedEnv(make_env(spec, 0, activity), environment, 0, activity)) as plain,
        ):
            native = NativeEnvs(vector, environment, _SEED, activity)
            expected, found = plain.reset(_SEED), native.reset()
            for step in range(max_steps):
                if part := self._difference(expected, found):
                    raise EnvironmentMismatch(
                        f"from the same seed and actions, the vector environment and the plain one "
                        f"differ in {part}, at step {plain.episode_steps} of an episode"
                    )
                was_reset |= step > 0 and not plain.episode_steps
                if was_reset and step >= min_steps:
                    break
                actions = space.sample(rng, 1, found.mask)
                found = native.step(actions)
                expected = plain.reset() if expected.ended else plain.step(space.decode(actions)[0])
        return was_reset

    def _difference(self, expected: TimeStep, found: TimeSteps) -> str | None:
        if (expected.terminated, expected.ended) != (found.terminated[0], found.ended[0]):
            return "terminated or truncated"
        if not _agree(expected.reward, found.reward[0]):
            return "the reward"
        leaves = leaf_arrays(self._environment, expected.observation)
        if not all(_agree(x, y[0]) for x, y in zip(leaves, found.observation, strict=True)):
            return "the observation"
        if expected.mask is None or found.mask is None or _agree(expected.mask, found.mask[0]):
            return None
        return "the action mask"


def _agree(expected: np.ndarray | float, found: np.ndarray) -> bool:
    if found.dtype.kind != "f":
        return np.array_equal(expected, found)
    return bool((abs(found - expected) <= _ROUNDING * np.abs(expected) + _NEAR_ZERO).all())
