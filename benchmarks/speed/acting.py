"""An actor's rate, end to end, against its bare environments."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from benchmarks.speed.experiments import NO_EVALUATION, run_experiment
from benchmarks.speed.findings import REPEATS, Finding, Outcome, figure
from replayforge.api_schema.sections import EnvSpec
from replayforge.workers.envs.build import make_env

_ENV_ID = "CartPole-v1"
_ENVS = 16
_SECONDS = 4
_MOST_MEGABYTES = 150
SPEC: dict[str, Any] = {
    "env": {"id": _ENV_ID},
    "agent": {"type": "dqn", "batch_size": 64, "network": {"hidden": [256, 256]}},
    # So few updates that the learner keeps up, and the actor never waits for it.
    "replay": {"samples_per_insert": 0.1, "priority_exponent": 0.6},
    "actors": {"envs": _ENVS},
    "evaluation": NO_EVALUATION,
    "stop": {"seconds": _SECONDS + 1.5},
}


def measure() -> Outcome:
    ours, bare, vectored, megabytes = [], [], [], []

    def watch(resident: dict[str, float], _: Path) -> None:
        megabytes.append(resident.get("actor", 0))

    for seed in range(REPEATS):
        ours.append(run_experiment(SPEC | {"seed": seed}, watch=watch).per_second("env_steps"))
        bare.append(_per_second(_bare_round(seed)))
        vectored.append(_per_second(_vector_round(seed)))
    work, rival = f"An actor with {_ENVS} CartPole environments", "the environments alone"
    findings = [
        Finding(work, "steps/s", median(ours), rival, median(bare), "at least", 0.5),
        Finding(
            "That actor", "resident MB", max(megabytes), "limit", _MOST_MEGABYTES, "at most", 1
        ),
    ]
    note = (
        f"- Gymnasium's `SyncVectorEnv` steps those environments at {figure(median(vectored))} "
        f"steps/s, and the actor makes {median(ours) / median(vectored):.2f} of that."
    )
    return Outcome(findings, [note], {"Replayforge": ours, "bare": bare, "vectored": vectored})


def _bare_round(seed: int) -> Callable[[], None]:
    """Steps the environments as cheaply as possible: a plain loop, with actions drawn ahead."""
    rng, envs = np.random.default_rng(seed), [_new_env() for _ in range(_ENVS)]
    for env in envs:
        env.reset(seed=int(rng.integers(2**31)))
    drawn = itertools.cycle(rng.integers(2, size=(4096, _ENVS)).tolist())

    def step() -> None:
        for env, action in zip(envs, next(drawn), strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return step


def _vector_round(seed: int) -> Callable[[], object]:
    envs = SyncVectorEnv([_new_env] * _ENVS, autoreset_mode=AutoresetMode.SAME_STEP)
    envs.reset(seed=seed)
    return lambda: envs.step(envs.action_space.sample())


def _new_env() -> Env:
    return make_env(EnvSpec(id=_ENV_ID))


def _per_second(step_all: Callable[[], object]) -> float:
    steps, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < _SECONDS / 2:
        step_all()
        steps += _ENVS
    return steps / elapsed
