"""Writes the log of a battery under a simple rule, as a plant's historian might: `log.csv`.

One hour in four, operators override the rule. A log without such variety shows no better way.
"""

import csv
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from examples.battery.battery import Battery

ORDERS = ["sell 2 MW", "sell 1 MW", "wait", "buy 1 MW", "buy 2 MW"]
OVERRIDE_CHANCE = 0.25


def rule(observation: np.ndarray) -> int:
    """Buys at night, and sells in the evening."""
    hour = observation[2]
    return 4 if hour in (1, 2, 3) else 0 if hour in (18, 19, 20) else 2


def write_log(path: str, episodes: int = 300, seed: int = 0) -> None:
    env, rng, time = Battery(), np.random.default_rng(seed), datetime(2024, 1, 1)
    with Path(path).open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["time", "batch", "charge_kwh", "price", "hour", "order", "profit"])
        for batch in range(episodes):
            observation, _ = env.reset(seed=int(rng.integers(2**31)))
            is_over = False
            while not is_over:
                action = (
                    int(rng.integers(5)) if rng.random() < OVERRIDE_CHANCE else rule(observation)
                )
                row = [time, batch, *(f"{x:g}" for x in observation), ORDERS[action]]
                observation, profit, _, is_over, _ = env.step(action)
                table.writerow([*row, f"{profit:.2f}"])
                time += timedelta(hours=1)


if __name__ == "__main__":
    write_log(sys.argv[1] if len(sys.argv) > 1 else "log.csv")
