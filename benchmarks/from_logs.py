"""From a CSV of a mediocre rule to a policy, with no environment in the spec.

For each task, three commands must beat the rule in the simulator, and `estimated_return` must rank
policies of different quality as their true returns do. Each task's result is saved.
"""

import csv
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.stats import spearmanr

from benchmarks.first_try.tasks import TASKS
from benchmarks.offline.commands import replayforge
from benchmarks.offline.logs import RULES, log
from benchmarks.saved_runs import Result, parse_arguments, saved
from benchmarks.speed.findings import figure, table
from harness.lockstep import Run
from replayforge import Policy, load_policy
from replayforge.analysis.paired import lead
from replayforge.service.host.private_redis import PrivateRedis

NAMES = ("mixing-tank", "thermostat", "hotel", "lorry")
UPDATES = 10_000
MIN_SPEARMAN, MIN_POLICIES = 0.8, 6  # among those without the warning that they leave the data
# Runs whose policies are ranked beside the default run's: half-trained ones, and the rule's copy.
_OTHER_RUNS = (
    {
        "stop": {"updates": 600},
        "evaluation": {"every_updates": 100},
        "agent": {"learning_rate": 3e-4},
    },
    {"stop": {"updates": 2000}, "evaluation": {"every_updates": 1000}, "agent": {"type": "bc"}},
)


def write_table(name: str, seed: int, path: Path) -> list[str]:
    """Writes the rule's log, and returns the options that name its columns."""
    arrays = log(name, np.random.default_rng(seed))
    ends = arrays["terminations"] | arrays["truncations"]
    roles: dict[str, dict[str, np.ndarray]] = {"observation": {}, "action": {}}
    for role, columns in roles.items():
        for key in (key for key in arrays if key.startswith(role)):
            values, stem = arrays[key].reshape(len(ends), -1).T, key.rpartition("/")[2]
            columns |= {stem + f"_{i}" * (len(values) > 1): x for i, x in enumerate(values)}
    roles["reward"] = {"reward": arrays["rewards"]}
    roles["terminated"] = {"done": arrays["terminations"]}
    roles["episode"] = {"episode": np.cumsum(ends) - ends}
    columns = {key: values for named in roles.values() for key, values in named.items()}
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return [f"--{role}={','.join(named)}" for role, named in roles.items()]


def true_returns(name: str, act: Callable[[Any], Any]) -> list[float]:
    task, returns = TASKS[name], []
    with task.make_env() as env:
        for seed in range(task.episodes):
            (observation, _), total, is_over = env.reset(seed=seed), 0.0, False
            while not is_over:
                observation, reward, *ends, _ = env.step(
                    _shaped(env.action_space, act(observation))
                )
                total, is_over = total + float(reward), any(ends)
            returns.append(total)
    return returns


def _shaped(space: spaces.Space, action: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _shaped(part, action[key]) for key, part in space.items()}
    return np.reshape(action, space.shape or ())[()]


def _play(name: str, policy: Policy) -> list[float]:
    return true_returns(name, lambda observation: policy.act(observation)[0])


def _other_policies(folder: Path, spec: dict[str, Any]) -> Iterator[tuple[Any, Policy]]:
    """Each scored policy of the other runs, on the same dataset and with the same discount."""
    redis = PrivateRedis(folder / "redis")
    redis.ensure_running()
    try:
        for changes in _OTHER_RUNS:
            evaluation = changes["evaluation"] | {"gamma": spec["evaluation"]["gamma"]}
            document = changes | {
                "data": spec["data"],
                "seed": spec["seed"],
                "evaluation": evaluation,
            }
            run, seen = Run(redis.url, str(folder / "data" / "artifacts"), document).start(), 0
            while run.workers:
                run.round()  # a snapshot is scored in the round that saves it as the latest policy
                if len(scored := run.reports("scored")) > seen:
                    seen = len(scored)
                    yield scored[-1].score, run.policy("latest")
    finally:
        redis.stop()


def measure(name: str, seed: int) -> Result:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        options = write_table(name, seed, path := folder / "log.csv")
        spec = {
            "name": name,
            "seed": seed,
            "data": {"offline": "log"},
            "stop": {"updates": UPDATES},
        }
        replayforge(folder, "dataset", "upload", path, "--name=log", *options)
        run = json.loads(replayforge(folder, "run", "-", "--json", spec=spec))
        played = {}
        for which, key in (("best", "best"), ("latest", "last")):
            replayforge(
                folder, "export", name, f"--checkpoint={which}", "-o", zip_ := folder / "p.zip"
            )
            played[key] = _play(name, load_policy(zip_))
        ranked = [(run["summary"]["best"]["mean_return"], np.mean(played["best"]))]
        is_warned = [run["summary"]["verdict"] == "left_the_data"]
        for score, policy in _other_policies(folder, run["spec"]):
            ranked.append((score.mean_return, np.mean(_play(name, policy))))
            is_warned.append(bool(score.estimate.doubt))
    rule = true_returns(name, RULES[name])
    return played | {"rule": rule, "ranked": ranked, "is_warned": is_warned}


def row(name: str, seed: int, result: Result) -> tuple[list[str], bool]:
    """The cells of the table, and whether both marks are met."""
    ahead, everyone = lead(result["best"], result["rule"], 1), np.array(result["ranked"])
    trusted = everyone[~np.array(result["is_warned"])]
    spearman, overall = (spearmanr(*x.T).statistic for x in (trusted, everyone))
    played = (
        result["rule"],
        result["best"],
        result["last"],
        true_returns(name, TASKS[name].reference),
    )
    cells = [name, str(seed), *(figure(np.mean(returns)) for returns in played)]
    cells += [f"{spearman:.2f} of {len(trusted)}", f"{overall:.2f} of {len(everyone)}"]
    beats_rule = bool(ahead and ahead.is_clear and ahead.is_settled)
    return cells, beats_rule and len(trusted) >= MIN_POLICIES and spearman >= MIN_SPEARMAN


def main() -> int:
    os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    arguments = parse_arguments(__doc__, NAMES, [0])
    rows = [
        row(name, seed, saved(f"logs-{name}", f"{seed} {UPDATES}", partial(measure, name, seed)))
        for name in arguments.tasks
        for seed in arguments.seeds
    ]
    header = [
        "Task",
        "Seed",
        "Rule",
        "Best policy",
        "Last policy",
        "Reference",
        "Spearman",
        "With warned ones",
        "Marks",
    ]
    print(table(header, ([*cells, "met" if is_met else "**missed**"] for cells, is_met in rows)))
    return 0 if all(is_met for _, is_met in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
