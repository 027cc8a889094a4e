"""From a spec to a Gymnasium environment."""

import copy
import importlib
from collections.abc import Callable

import gymnasium

from replayforge._api_schema.sections import EnvSpec
from replayforge._workers.errors import EnvironmentUnavailable


def make_env(spec: EnvSpec) -> gymnasium.Env:
    spec = copy.deepcopy(spec)  # an environment may change its kwargs
    building = f"env.id {spec.id}"
    try:
        # Our own checks run on every step, and name the array at fault.
        env = gymnasium.make(spec.id, **{"disable_env_checker": True, **spec.kwargs})  # type: ignore[arg-type]
        for wrapper in spec.wrappers:
            building = f"wrapper {wrapper.path}"
            env = _import_wrapper(wrapper.path)(env, **wrapper.kwargs)
            if not isinstance(env, gymnasium.Env):
                raise TypeError(f"it returned a {type(env).__name__}, not an environment")
    except Exception as error:
        raise EnvironmentUnavailable(
            f"could not build {building}: {type(error).__name__}: {error}"
        ) from error
    return env


def _import_wrapper(path: str) -> Callable[..., gymnasium.Env]:
    module, _, name = path.partition(":")
    wrapper = getattr(importlib.import_module(module), name)
    # Allowing a module must not allow every function that it happens to import.
    is_wrapper_class = isinstance(wrapper, type) and issubclass(wrapper, gymnasium.Env)
    if not is_wrapper_class and not f"{wrapper.__module__}.".startswith(f"{module}."):
        raise TypeError(f"{name} is neither a Gymnasium wrapper nor defined in {module}")
    return wrapper
