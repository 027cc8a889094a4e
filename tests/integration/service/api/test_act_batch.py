"""`/act` with a list of steps, on a stored recurrent policy that was trained with masks."""

import shutil

import numpy as np
import pytest

from replayforge import ApiError, Client
from replayforge.api_schema.acting import MAX_BATCH_STEPS
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings
from tests.stored.make import HERE

ID = "1dbb7dffb575"
STEP = {"observation": [0.1, 0.5, 0.9], "action_mask": [1, 1, 1]}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    data = shutil.copytree(HERE / "format-1" / "data", tmp_path_factory.mktemp("act") / "data")
    with (
        idle_context(Settings(data_dir=data)) as context,
        serving(context, "a-test-token") as url,
        Client(url, "a-test-token") as client,
    ):
        yield client


def test_each_step_of_a_batch_has_its_own_mask_and_state(client):
    state = client.act(ID, **STEP)["state"]
    steps = [STEP, STEP | {"state": state}, STEP | {"action_mask": np.array([False, False, True])}]
    replies = client.act_batch(ID, steps)
    assert replies == [client.act(ID, **step) for step in steps]
    assert replies[0]["values"] != replies[1]["values"]
    assert [reply["action"] for reply in replies[::2]] == [3, 4]


def test_a_batch_may_be_empty_or_reach_the_limit_but_not_pass_it(client):
    assert client.act_batch(ID, []) == []
    assert len(client.act_batch(ID, [STEP] * MAX_BATCH_STEPS)) == MAX_BATCH_STEPS
    for count in (MAX_BATCH_STEPS + 1, 20 * MAX_BATCH_STEPS):
        with pytest.raises(ApiError, match=f"the limit is {MAX_BATCH_STEPS}"):
            client.act_batch(ID, [STEP] * count)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (STEP | {"observation": [0]}, r"2\.observation: has shape \(1,\)"),
        (STEP | {"action_mask": [0, 0, 0]}, r"2\.action_mask: allows no action"),
        (STEP | {"state": "AAAA"}, r"2\.state: did not come from this policy"),
        (STEP | {"rewrad": 1}, r"2\.rewrad: unknown key"),
        ([0.1, 0.5, 0.9], "2: should be a mapping"),
    ],
)
def test_a_fault_names_its_step(client, bad, cause):
    with pytest.raises(ApiError, match=cause):
        client.act_batch(ID, [STEP, STEP, bad, STEP])
