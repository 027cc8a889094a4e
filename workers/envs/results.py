"""Checks the form of what an environment's `reset` and `step` return."""

import re
import reprlib
import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np

from replayforge.policy.codec import MAX_REWARD, InputError, encode_reward
from replayforge.workers.runtime import user_code

_EXPECTED = {
    "reset": "must return 2 values (observation, info)",
    "step": "must return 5 values (observation, reward, terminated, truncated, info)",
}
_OLD_GYM_HINT = (
    "; split old Gym's `done` into terminated (the task is over) and truncated (time ran out)"
)


def read_reset(result: Any) -> tuple[Any, Mapping[str, Any]]:
    if not isinstance(result, tuple | list) or len(result) != 2 or not _is_info(result[1]):
        raise InputError(
            "reset", f"{_EXPECTED['reset']}, with a dict as info, not {_short_repr(result)}"
        )
    return result[0], result[1] or {}


def read_step(result: Any) -> tuple[Any, float, bool, bool, Mapping[str, Any]]:
    """Runs on every step, so results of the usual types skip all conversions."""
    if type(result) is not tuple or len(result) != 5:
        if not isinstance(result, tuple | list):
            raise InputError("step", f"{_EXPECTED['step']}, not {_short_repr(result)}")
        if len(result) != 5:
            raise _wrong_length("step", len(result))
    observation, reward, terminated, truncated, info = result
    if type(terminated) is not bool:
        terminated = read_flag("terminated", terminated)
    if type(truncated) is not bool:
        truncated = read_flag("truncated", truncated)
    if type(info) is not dict:
        if not _is_info(info):
            raise InputError("info", f"is {_short_repr(info)}, but should be a dict, and come last")
        info = info or {}
    if type(reward) is not float or not -MAX_REWARD < reward < MAX_REWARD:
        reward = encode_reward(reward)
    return observation, reward, terminated, truncated, info


def describe_failure(error: BaseException) -> str:
    """A message for the user on why `reset` or `step` failed."""
    if isinstance(error, InputError):
        return str(error)
    # A Gymnasium wrapper, such as TimeLimit, may fail to unpack a bad result before we see it.
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    method, text = frame.f_code.co_name, str(error)
    if frame.f_globals.get("__name__", "").startswith(("gymnasium.wrappers", "gymnasium.core")):
        if count := method in _EXPECTED and re.search(r"to unpack \(.*got (\d+)", text):
            return str(_wrong_length(method, int(count[1])))
        if method in _EXPECTED and "unpack" in text:
            return f"{method} {_EXPECTED[method]} ({text})"
    if old := re.match(r"(\S*reset)\(\) got an unexpected keyword argument '(seed|options)'", text):
        return f"{old[1]} takes no `{old[2]}`; define reset(self, *, seed=None, options=None)"
    return user_code.explain(error)


def _wrong_length(method: str, count: int) -> InputError:
    advice = _OLD_GYM_HINT if (method, count) == ("step", 4) else ""
    return InputError(method, f"gave {count} values, but {_EXPECTED[method]}{advice}")


def read_flag(name: str, flag: Any) -> bool:
    if isinstance(flag, (np.bool_, int)):
        return bool(flag)
    if _is_empty(flag):
        return False
    array = np.asarray(flag)
    if array.size != 1 or array.dtype.kind not in "biuf" or array.item() not in (0, 1):
        raise InputError(name, f"is {_short_repr(flag)}, but should be one bool")
    return bool(array.item())


def _is_info(info: Any) -> bool:
    return isinstance(info, Mapping) or _is_empty(info)


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, dict | list | tuple | str) and not value)


def _short_repr(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    return reprlib.repr(value)
