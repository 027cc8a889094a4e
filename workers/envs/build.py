"""Builds a Gymnasium environment from the `env` section of a spec."""

import copy
import importlib
import importlib.util
import inspect
import sys
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from replayforge.api_schema.sections import EnvSpec
from replayforge.workers.envs.atari import preprocess_atari
from replayforge.workers.runtime import user_code
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import EnvironmentUnavailable

_ROBOTICS = (
    "PointMaze_",
    "AntMaze_",
    "Fetch",
    "HandReach",
    "HandManipulate",
    "Adroit",
    "FrankaKitchen",
)
# By id prefix: the module to import, its function that registers ids, and our extra to install.
_SUITES = {
    "ALE/": ("ale_py", None, "atari"),
    "dm_control/": ("shimmy", None, "dm-control"),
    "MinAtar/": ("minatar.gym", "register_envs", "minatar"),
    "popgym-": ("popgym", None, "popgym"),
    **dict.fromkeys(_ROBOTICS, ("gymnasium_robotics", None, "robotics")),
}


def make_env(
    spec: EnvSpec, index: int = 0, activity: ActivityTracker | None = None
) -> gymnasium.Env:
    if not spec.source:
        raise EnvironmentUnavailable(
            "the run has no Python environment; to try its policy in one, use `replayforge "
            "evaluate` with --set env.import=MODULE:CLASS"
        )
    activity = activity or ActivityTracker()
    spec = copy.deepcopy(spec)  # an environment may change its kwargs
    building = f"{spec.source_field} {spec.source}"
    activity.enter_environment(index)
    try:
        _register_suite(spec.source)
        if spec.preprocessing == "atari" and ":" not in spec.source:
            _register_suite("ALE/")  # for the older ids too, such as PongNoFrameskip-v4
        kwargs: dict[str, Any] = {}
        if spec.preprocessing == "atari" and spec.id:
            kwargs["frameskip"] = 1  # AtariPreprocessing skips frames itself, and max-pools
        kwargs |= copy.deepcopy(spec.kwargs)
        limit = spec.max_episode_steps
        if spec.id:  # to `gymnasium.make`, this keyword is the time limit
            limit = kwargs.pop("max_episode_steps", limit)
        # The time limit goes outside the preprocessing, where it counts steps and not frames.
        env = _make(spec, kwargs, None if spec.preprocessing else limit)
        if spec.preprocessing == "atari":
            building = "env.preprocessing"
            env = preprocess_atari(env)
            env = TimeLimit(env, limit) if limit else env
        for wrapper in spec.wrappers:
            building = f"wrapper {wrapper.path}"
            env = user_code.make(wrapper.path, gymnasium.Env, env, **wrapper.kwargs)
        for name in ("observation_space", "action_space"):
            if not hasattr(env, name):
                raise AttributeError(f"the environment sets no {name}")
    except (Exception, SystemExit) as error:
        raise EnvironmentUnavailable(
            f"could not build {building}: {user_code.explain(error)}"
        ) from error
    finally:
        activity.leave_environment()
    return env


def make_vector_env(
    spec: EnvSpec, count: int, activity: ActivityTracker | None = None
) -> VectorEnv:
    """`count` environments from the id's vector entry point, with no wrappers or preprocessing."""
    activity = activity or ActivityTracker()
    kwargs: dict[str, Any] = copy.deepcopy(spec.kwargs)
    if spec.max_episode_steps:
        kwargs["max_episode_steps"] = spec.max_episode_steps
    activity.enter_environment(0)
    try:
        _register_suite(spec.source)
        env = gymnasium.make_vec(spec.source, count, "vector_entry_point", **kwargs)
        if env.num_envs != count:
            raise ValueError(f"its num_envs is {env.num_envs}, and not {count}")
    except (Exception, SystemExit) as error:
        raise EnvironmentUnavailable(
            f"could not build the vector environment of {spec.source}: {user_code.explain(error)}"
        ) from error
    finally:
        activity.leave_environment()
    return env


def wrapper_chain(env: gymnasium.Env) -> list[gymnasium.Env]:
    """An environment's wrappers from the outermost in, and then the base environment."""
    return [env, *wrapper_chain(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def time_limit(env: gymnasium.Env) -> int | None:
    """The most steps that an episode can take, if a `TimeLimit` or the registration says so."""
    # A wrapper shows its limit in public only through a spec, which an imported class lacks.
    limits = [x._max_episode_steps for x in wrapper_chain(env) if isinstance(x, TimeLimit)]
    return min(limits, default=env.spec.max_episode_steps if env.spec else None)


class _DropResetOptions(gymnasium.Wrapper):
    """For an environment whose `reset` takes no `options`, which Gymnasium's wrappers pass."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self.env.reset(seed=seed)

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec


def _make(spec: EnvSpec, kwargs: dict[str, Any], limit: int | None) -> gymnasium.Env:
    if spec.path:
        env: gymnasium.Env = OrderEnforcing(user_code.make(spec.path, gymnasium.Env, **kwargs))
        env = TimeLimit(env, limit) if limit else env
    else:
        env = _make_registered(spec.source, kwargs | {"max_episode_steps": limit})
    for layer in wrapper_chain(env):
        if isinstance(layer, OrderEnforcing | TimeLimit):
            parameters = inspect.signature(layer.env.reset).parameters
            if list(parameters) == ["seed"]:
                layer.env = _DropResetOptions(layer.env)
    return env


def _make_registered(env_id: str, kwargs: dict[str, Any]) -> gymnasium.Env:
    # `CheckedEnv` replaces Gymnasium's checker: it runs on every step, and names the bad array.
    kwargs = {"disable_env_checker": True} | kwargs
    try:
        return gymnasium.make(env_id, **kwargs)
    except gymnasium.error.UnregisteredEnv as error:
        old_gym = sys.modules.get("gym.envs.registration")
        if old_gym and env_id.rpartition(":")[2] in str(old_gym.registry):
            raise TypeError(
                "the id is registered with the old `gym` package; subclass gymnasium.Env, and use "
                "gymnasium.register"
            ) from error
        raise


def _register_suite(env_id: str) -> None:
    """Imports a well-known suite, so that its ids need no module prefix or allow-list entry."""
    if ":" in env_id:  # a user's module, whatever its name begins with
        return
    for prefix, (module, function, extra) in _SUITES.items():
        if env_id.startswith(prefix) and not any(x.startswith(prefix) for x in gymnasium.registry):
            if importlib.util.find_spec(module.partition(".")[0]) is None:
                raise ModuleNotFoundError(f"the environment needs Replayforge's `{extra}` extra")
            imported = importlib.import_module(module)
            if function:
                getattr(imported, function)()
