"""Checks the form of what an environment's `reset` and `step` return."""

import re
import reprlib
import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np

from replayforge.policy.codec import MAX_REWARD, InputError, encode_reward
from replayforge.workers.runtime import user_code

_RETURNS = {
    "reset": "must return 2 values (observation, info)",
    "step": "must return 5 values (observation, reward, terminated, truncated, info)",
}
_SPLIT_DONE = (
    "; split old Gym's `done` into terminated (the task is over) and truncated (time ran out)"
)


def read_reset(result: Any) -> tuple[Any, Mapping[str, Any]]:
    if not isinstance(result, tuple | list) or len(result) != 2 or not _is_info(result[1]):
        raise InputError("reset", f"{_RETURNS['reset']}, with a dict as info, not {_brief(result)}")
    return result[0], result[1] or {}


def read_step(result: Any) -> tuple[Any, float, bool, bool, Mapping[str, Any]]:
    """It runs on every step, so the usual types take the shortest way."""
    if type(result) is not tuple or len(result) != 5:
        if not isinstance(result, tuple | list):
            raise InputError("step", f"{_RETURNS['step']}, not {_brief(result)}")
        if len(result) != 5:
            raise _miscount("step", len(result))
    observation, reward, terminated, truncated, info = result
    if type(terminated) is not bool:
        terminated = _read_flag("terminated", terminated)
    if type(truncated) is not bool:
        truncated = _read_flag("truncated", truncated)
    if type(info) is not dict:
        if not _is_info(info):
            raise InputError("info", f"is {_brief(info)}, but should be a dict, and come last")
        info = info or {}
    if type(reward) is not float or not -MAX_REWARD < reward < MAX_REWARD:
        reward = encode_reward(reward)
    return observation, reward, terminated, truncated, info


def cause_of(error: Exception) -> str:
    """Why a call of `reset` or `step` failed."""
    if isinstance(error, InputError):
        return str(error)
    # A wrapper of Gymnasium's, such as its time limit, may trip over the form before we see it.
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    method, text = frame.f_code.co_name, str(error)
    if frame.f_globals.get("__name__", "").startswith(("gymnasium.wrappers", "gymnasium.core")):
        if count := method in _RETURNS and re.search(r"to unpack \(.*got (\d+)", text):
            return str(_miscount(method, int(count[1])))
        if method in _RETURNS and "unpack" in text:
            return f"{method} {_RETURNS[method]} ({text})"
    if old := re.match(r"(\S*reset)\(\) got an unexpected keyword argument '(seed|options)'", text):
        return f"{old[1]} takes no `{old[2]}`; define reset(self, *, seed=None, options=None)"
    return user_code.explain(error)


def _miscount(method: str, count: int) -> InputError:
    advice = _SPLIT_DONE if (method, count) == ("step", 4) else ""
    return InputError(method, f"gave {count} values, but {_RETURNS[method]}{advice}")


def _read_flag(name: str, flag: Any) -> bool:
    if isinstance(flag, (np.bool_, int)):
        return bool(flag)
    if _is_nothing(flag):
        return False
    array = np.asarray(flag)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(name, f"is {_brief(flag)}, but should be one bool")
    return bool(array.item())


def _is_info(info: Any) -> bool:
    return isinstance(info, Mapping) or _is_nothing(info)


def _is_nothing(value: Any) -> bool:
    return value is None or (isinstance(value, dict | list | tuple | str) and not value)


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    return reprlib.repr(value)
