"""Trains through a controller, and saves each result."""

import json
import time

from benchmarks.saved_runs import Result, saved
from benchmarks.search.method import (
    POINTS,
    SEARCH,
    Document,
    finalist_seeds,
    scoring_seeds,
    search_seed,
    spec,
)
from replayforge import Client
from replayforge.client import AT_REST


def trained(client: Client, task: str, seed: int, values: Document) -> Result:
    """One whole run's final score, steps and evaluations."""
    document = spec(task, seed, values)

    def train() -> Result:
        run = client.wait(client.submit(document)["id"])
        if run["state"] != "succeeded":
            raise RuntimeError(f"{task} with {values}: {run['message']}")
        points = client.metrics(run["id"], kind="evaluation")
        return {
            "values": values,
            "score": run["progress"]["final_return"],
            "env_steps": run["progress"]["env_steps"],
            "curve": [(point["env_steps"], point["values"]["eval_return"]) for point in points],
        }

    return saved(f"search/{task}-{seed}", json.dumps(document, sort_keys=True), train)


def grid(client: Client, task: str, seed: int) -> Result:
    runs = [trained(client, task, seed, values) for values in POINTS]
    return {
        "winner": max(runs, key=lambda run: run["score"])["values"],
        "env_steps": sum(run["env_steps"] for run in runs),
        "scores": [run["score"] for run in runs],
    }


def search(client: Client, task: str, seed: int) -> Result:
    """The steps are all that were taken, with those between a pruning and the actors' stop."""
    request = {
        "base": spec(task, search_seed(task, seed), {}),
        "search": SEARCH,
        "seeds": finalist_seeds(seed),
        "max_concurrent": 1,
    }

    def run() -> Result:
        sweep = client.submit_sweep(request)
        while (sweep := client.get_sweep(sweep["id"]))["state"] not in AT_REST:
            time.sleep(2)
        if sweep["state"] != "succeeded":
            raise RuntimeError(f"{task}: {sweep['search']['message']}")
        steps = [client.get(id_)["progress"]["env_steps"] for id_ in sweep["experiments"]]
        return {
            "trials": sweep["search"]["trials"],
            "winner": sweep["summary"][0]["values"],
            "env_steps": sum(steps),
        }

    return saved(f"search/{task}-{seed}-search", json.dumps(request, sort_keys=True), run)


def fresh_scores(client: Client, task: str, seed: int, values: Document) -> list[float]:
    return [trained(client, task, fresh, values)["score"] for fresh in scoring_seeds(seed)]
