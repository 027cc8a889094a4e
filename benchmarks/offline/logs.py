"""Mediocre rules for some of the first-try tasks, and logs of them acting with noise."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from benchmarks.first_try.tasks import TASKS
from harness.datasets import Arrays

STEPS = 20_000
NOISE = 0.2  # the chance that a choice is random, and the deviation of an amount in [-1, 1]
_FIRST_SEED = 1000  # policies are scored on episodes with lower seeds


def fixed_blend(observation: np.ndarray) -> np.ndarray:
    """Replaces what is drawn with equal parts of hot and cold, and slowly corrects the level."""
    litres, _, draw = observation
    return np.float32([(draw + 0.1 * (1000 - litres)) / 2] * 2).clip(0, 300)


def on_or_off(observation: np.ndarray) -> int:
    return 3 if observation[0] < 21 else 0


def top_up(observation: dict) -> int:
    """Orders up to 200 cases, whatever the weekday."""
    return max(0, round((200 - observation["cases"][0]) / 40))


def cruise(observation: np.ndarray) -> dict:
    """Picks the gear by the speed alone, and aims well below the limit."""
    speed, _, limit = observation
    pedal = np.float32([4 * (0.8 * limit - speed)]).clip(-100, 100)
    return {"gear": int(np.searchsorted([20, 35, 55], speed)), "pedal": pedal}


def rising_price(observation: np.ndarray) -> dict:
    return {"advertisement": 0, "price": np.float32([260 - 8 * observation[0]])}


def when_broken(wear: np.ndarray) -> np.ndarray:
    return np.int8(wear == 3)


RULES: dict[str, Callable[[Any], Any]] = {
    "battery-continuous": TASKS["battery-continuous"].reference,
    "mixing-tank": fixed_blend,
    "battery": TASKS["battery"].reference,
    "thermostat": on_or_off,
    "inventory": top_up,
    "maintenance": when_broken,
    "lorry": cruise,
    "hotel": rising_price,
}


def log(name: str, rng: np.random.Generator) -> Arrays:
    """Whole episodes of the task's rule, as the arrays of an .npz."""
    columns: dict[str, list] = defaultdict(list)
    with TASKS[name].make_env() as env:
        env.action_space.seed(int(rng.integers(2**31)))
        is_over = True
        while not is_over or len(columns["rewards"]) < STEPS:
            if is_over:
                observation, _ = env.reset(seed=int(rng.integers(_FIRST_SEED, 2**31)))
            action = _with_noise(env.action_space, RULES[name](observation), rng)
            step = {"observations": observation, "actions": action}
            observation, reward, terminated, truncated, _ = env.step(action)
            step |= {"next_observations": observation, "rewards": reward}
            step |= {"terminations": terminated, "truncations": truncated}
            for column, value in step.items():
                for key, part in value.items() if isinstance(value, dict) else [("", value)]:
                    columns[f"{column}/{key}".rstrip("/")].append(part)
            is_over = terminated or truncated
    return {column: np.array(values) for column, values in columns.items()}


def _with_noise(space: spaces.Space, action: Any, rng: np.random.Generator) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _with_noise(part, action[key], rng) for key, part in space.items()}
    if isinstance(space, spaces.Box):
        noise = rng.normal(0, NOISE * (space.high - space.low) / 2)
        return np.clip(action + noise, space.low, space.high).astype(space.dtype)
    return np.where(rng.random(space.shape) < NOISE, space.sample(), action)[()]
