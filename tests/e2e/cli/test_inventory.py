"""The worked example, installed as its user would, from `validate` to `/act`."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness import CHECKOUT
from harness.site import warnings_of
from replayforge.api_schema.parsing.documents import parse_document
from tests.support.inventory import SPEC, with_inventory


@pytest.fixture
def shop(site):
    return with_inventory(site)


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
    warned = {event["reason"] for event in warnings_of(client, "shop")}
    assert warned == {"needs_tensorflow", "not_compiled"}

    step = {"observation": {"items": [0, 0], "weekday": 3}, "action_mask": [0, 0, 1] + [0] * 6}
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: client.act("shop", **step)["action"], range(4))) == [2] * 4
    process = psutil.Process(controller.pid)
    assert sum("replayforge.policy.graph_server" in x.cmdline() for x in process.children()) == 1
    assert not any("libtensorflow" in mapping.path for mapping in process.memory_maps())
