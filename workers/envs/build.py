"""From a spec to a Gymnasium environment."""

import copy
import importlib
import importlib.util
from typing import Any

import gymnasium

from replayforge._api_schema.sections import EnvSpec
from replayforge._workers import own_code
from replayforge._workers.errors import EnvironmentUnavailable
from replayforge._workers.vitals import vitals

_ROBOTICS = (
    "PointMaze_",
    "AntMaze_",
    "Fetch",
    "HandReach",
    "HandManipulate",
    "Adroit",
    "FrankaKitchen",
)
# An id's prefix: the module to import, the function in it to call, and the extra that has it.
_FAMILIES = {
    "ALE/": ("ale_py", None, "atari"),
    "MinAtar/": ("minatar.gym", "register_envs", "minatar"),
    "popgym-": ("popgym", None, "popgym"),
    **dict.fromkeys(_ROBOTICS, ("gymnasium_robotics", None, "robotics")),
}


def make_env(spec: EnvSpec, index: int = 0) -> gymnasium.Env:
    spec = copy.deepcopy(spec)  # an environment may change its kwargs
    building = f"env.id {spec.id}"
    vitals.enter_environment(index)
    try:
        _register_family(spec.id)
        if spec.preprocessing == "atari" and ":" not in spec.id:
            _register_family("ALE/")  # for the older ids too, such as PongNoFrameskip-v4
        # Our own checks run on every step, and name the array at fault.
        kwargs: dict[str, Any] = {"disable_env_checker": True}
        if spec.preprocessing == "atari":
            kwargs["frameskip"] = 1  # the wrapper skips frames, and takes the brighter of two
        kwargs |= spec.kwargs
        # Below the preprocessing, a limit would count frames.
        limit = kwargs.pop("max_episode_steps", None) if spec.preprocessing else None
        env = gymnasium.make(spec.id, **kwargs)
        if spec.preprocessing == "atari":
            building = "env.preprocessing"
            env = gymnasium.wrappers.AtariPreprocessing(env)
            env = gymnasium.wrappers.TimeLimit(env, limit) if limit else env
        for wrapper in spec.wrappers:
            building = f"wrapper {wrapper.path}"
            env = own_code.make(wrapper.path, gymnasium.Env, env, **wrapper.kwargs)
    except Exception as error:
        raise EnvironmentUnavailable(
            f"could not build {building}: {own_code.explain(error)}"
        ) from error
    finally:
        vitals.leave_environment()
    return env


def _register_family(env_id: str) -> None:
    """Well-known suites need no module in front of their ids, and no entry in an allow-list."""
    if ":" in env_id:  # a user's module, whatever its name begins with
        return
    for prefix, (module, function, extra) in _FAMILIES.items():
        if env_id.startswith(prefix) and not any(x.startswith(prefix) for x in gymnasium.registry):
            if importlib.util.find_spec(module.partition(".")[0]) is None:
                raise ModuleNotFoundError(f"it needs Replayforge's `{extra}` extra")
            imported = importlib.import_module(module)
            if function:
                getattr(imported, function)()
