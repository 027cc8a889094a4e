"""The worked example learns, and its policy is served."""

import itertools

import numpy as np
from scipy.stats import poisson

from tests.support.inventory import SPEC, with_inventory


def best_possible_return(shelves=12, days=56, fee=0.5):
    """By backward induction over stock and order, from the task's description alone."""
    values = np.zeros((shelves + 1, 9))
    for day in reversed(range(days)):
        demand, later = (1, 1, 1, 1, 2, 6, 4)[day % 7], values.copy()
        for stock, ordered in itertools.product(range(shelves + 1), range(9)):
            if stock + ordered > shelves:
                continue
            sold = np.arange(stock + 1)
            chances = np.r_[poisson.pmf(sold[:-1], demand), poisson.sf(stock - 1, demand)]
            takings = chances @ (2 * sold - 0.2 * (stock - sold))
            values[stock, ordered] = takings + max(
                chances @ later[stock - sold + ordered, order] - order - fee * (order > 0)
                for order in range(min(8, shelves - stock - ordered) + 1)
            )
    return values[0, 0]


def test_the_shop_learns_nearly_the_best_policy_and_serves_it(site):
    shop = with_inventory(site)
    _, client = shop.serve(allowed_modules="inventory")
    mistyped = client.wait(shop.cli("submit", SPEC, "--set", "agent.options.epsilon=2").stdout[:12])
    assert (mistyped["state"], mistyped["reason"]) == ("failed", "plugin_invalid")
    assert "agent.options.epsilon: should be less than or equal to 1" in mistyped["message"]
    client.delete(mistyped["id"])

    done = shop.json("run", SPEC)
    assert not [event for event in client.events("shop") if event["level"] == "warning"]
    curves = {name for point in client.metrics("shop") for name in point["values"]}
    assert {"loss", "value", "aux_ProfitForecast_loss"} <= curves
    score = shop.json("play", done["id"], "--episodes", 200)["mean_return"]
    assert 0.8 < score / best_possible_return() < 1.05

    thursday = {"items": [0, 0], "weekday": 3}  # what is ordered now is on sale at the rush
    assert client.act("shop", thursday, action_mask=[1] * 9)["action"] >= 4
    assert client.act("shop", thursday, action_mask=[1] + [0] * 8)["action"] == 0
