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

from benchmarks.speed import release
from benchmarks.speed.experiments import NO_EVALUATION, run_experiment
from benchmarks.speed.findings import REPEATS, Finding, Outcome, figure
from replayforge.api_schema.sections import EnvSpec
from replayforge.workers.envs.build import make_env, make_vector_env

_ENV_ID = "CartPole-v1"
_ENVS, _MANY_ENVS = 16, 256
_SECONDS = 4
_MOST_MEGABYTES = 150
SPEC: dict[str, Any] = {
    "env": {"id": _ENV_ID},
    "agent": {"type": "dqn", "batch_size": 64, "network": {"hidden": [256, 256]}},
    # So few updates that the learner keeps up, and the actor never waits for it.
    "replay": {"samples_per_insert": 0.1, "priority_exponent": 0.6},
    "actors": {"envs": _ENVS, "vectorization": "sync"},  # plain Python environments
    "evaluation": NO_EVALUATION,
    "stop": {"seconds": _SECONDS + 1.5},
}


def measure() -> Outcome:
    actors = {
        "default": {"envs": _ENVS},
        "plain": SPEC["actors"],
        "many": {"envs": _MANY_ENVS, "vectorization": "native"},
    }
    loops = {"bare": _bare_round, "vectored": _vector_round, "bare_native": _native_round}
    rates: dict[str, list[float]] = {name: [] for name in [*actors, "released", *loops]}
    megabytes = []

    def watch(resident: dict[str, float], _: Path) -> None:
        megabytes.append(resident.get("actor", 0))

    for seed in range(REPEATS):
        for name, section in actors.items():
            result = run_experiment(SPEC | {"seed": seed, "actors": section}, watch=watch)
            rates[name].append(result.per_second("env_steps"))
        released = SPEC | {"seed": seed, "actors": {"envs": _ENVS}}
        result = run_experiment(released, source=release.checkout())
        rates["released"].append(result.per_second("env_steps"))
        for name, make_round in loops.items():
            rates[name].append(_per_second(make_round(seed)))
    rate = {name: median(values) for name, values in rates.items()}

    def finding(work: str, ours: str, rival: str, theirs: str, mark: float) -> Finding:
        return Finding(
            f"An actor with {work}", "steps/s", rate[ours], rival, rate[theirs], "at least", mark
        )

    alone, before = "the plain environments alone", f"that of {release.NAME}, with {_ENVS}"
    findings = [
        finding(f"{_ENVS} CartPoles, native by default", "default", alone, "bare", 0.5),
        finding(f"{_ENVS} plain CartPoles", "plain", alone, "bare", 0.5),
        finding(f"{_MANY_ENVS} native CartPoles", "many", before, "released", 5),
        Finding(
            "Those actors", "resident MB", max(megabytes), "limit", _MOST_MEGABYTES, "at most", 1
        ),
    ]
    note = (
        f"- Gymnasium's `SyncVectorEnv` steps {_ENVS} plain CartPoles at "
        f"{figure(rate['vectored'])} steps/s, and their actor makes "
        f"{rate['plain'] / rate['vectored']:.2f} of that. {_ENVS} native ones alone take "
        f"{figure(rate['bare_native'])} steps/s, and their actor makes "
        f"{rate['default'] / rate['bare_native']:.2f} of that."
    )
    return Outcome(findings, [note], rates)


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


def _native_round(seed: int) -> Callable[[], object]:
    """Its resets count as steps, which overstates its rate by about a twentieth."""
    envs = make_vector_env(EnvSpec(id=_ENV_ID), _ENVS)
    envs.reset(seed=seed)
    drawn = itertools.cycle(np.random.default_rng(seed).integers(2, size=(4096, _ENVS)))
    return lambda: envs.step(next(drawn))


def _new_env() -> Env:
    return make_env(EnvSpec(id=_ENV_ID))


def _per_second(step_all: Callable[[], object]) -> float:
    steps, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < _SECONDS / 2:
        step_all()
        steps += _ENVS
    return steps / elapsed
