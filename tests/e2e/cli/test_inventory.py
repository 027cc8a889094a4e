"""The worked example, installed as its user would, from `validate` to `/act`."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from scipy.stats import poisson

from harness import CHECKOUT
from replayforge.api_schema.parsing.documents import parse_document

EXAMPLE = CHECKOUT / "examples/inventory"
SPEC = EXAMPLE / "shop.yaml"


@pytest.fixture
def shop(site):
    packages = site.root / "packages"
    install = ["pip", "install", "--quiet", "--python", sys.executable, "--target", packages]
    subprocess.run([CHECKOUT / ".tools/bin/uv", *install, EXAMPLE], check=True)
    site.environment["PYTHONPATH"] = str(packages)
    return site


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


def test_the_shop_learns_nearly_the_best_policy_and_serves_it(shop):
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


def test_validate_shows_the_spaces_the_size_and_the_memory(shop):
    printed = shop.cli("validate", SPEC, "--show-spec").stdout
    agent = parse_document(printed)["agent"]
    assert (agent["options"], agent["network"]["recurrent"]["state_size"]) == (
        {"epsilon": 0.15},
        32,
    )
    encoder, embedding, cell = 3 * 32 + 8 * 32, (32 + 7 + 9 + 1) * 32, 33 * 32
    weights = encoder + embedding + cell + 65 * 64 + 65 * 9 + (64 + 9 + 1)
    assert f"# Trained weights: {weights:,} (" in printed
    assert "'weekday': Discrete(7)" in printed and "# Actions: Discrete(9), masked" in printed
    assert "MiB in Redis" in printed


@pytest.mark.exhaustive
def test_own_code_that_needs_tensorflow_trains_on_replicas_resumes_and_acts(shop):
    shop.environment["PYTHONPATH"] += f":{CHECKOUT}"
    controller, client = shop.serve(allowed_modules="inventory,tests")
    spec = parse_document(SPEC.read_bytes()) | {"learner": {"replicas": 2}, "stop": {"updates": 50}}
    encoder = {"import": "tests.support.user_parts:Joined", "kwargs": {"operation": "beyond_xla"}}
    spec["agent"]["network"]["encoder"] = encoder
    spec["evaluation"] = {"episodes": 2, "every_updates": 50}
    assert client.wait(client.submit(spec)["id"])["state"] == "succeeded"
    client.resume("shop", stop={"updates": 100})
    assert client.wait("shop")["progress"]["updates"] == 100
    warned = {event["reason"] for event in client.events("shop") if event["level"] == "warning"}
    assert warned == {"needs_tensorflow", "not_compiled"}

    step = {"observation": {"items": [0, 0], "weekday": 3}, "action_mask": [0, 0, 1] + [0] * 6}
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: client.act("shop", **step)["action"], range(4))) == [2] * 4
    process = psutil.Process(controller.pid)
    assert sum("replayforge.policy.graph_server" in x.cmdline() for x in process.children()) == 1
    assert not any("libtensorflow" in mapping.path for mapping in process.memory_maps())
