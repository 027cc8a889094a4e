"""Every way to use a policy gives actions in the environment's own structure."""

import json

import numpy as np
import pytest

from replayforge import load_policy
from replayforge.api_schema.acting import ActRequest
from replayforge.api_schema.environment import MASK_KEY
from replayforge.datasets.ingest import ingest
from replayforge.policy.policy import environment_of
from replayforge.service.api.act_request import parse_steps
from replayforge.service.api.policies import reply_to
from replayforge.workers.evaluator.player import Player
from replayforge.workers.evaluator.recording import Recorder
from replayforge.workers.offline.datasets import load_datasets
from tests.support.dataset_samples import flat, joined, zipped
from tests.support.exports import export, serve_as_tf_serving_does
from tests.support.plant import PLANT, Plant


def test_a_mixed_policy_acts_serves_and_records(new_flow_run, tmp_path):
    kwargs = {"masks": "nested", "note": True}
    env = {"ignore_observations": ["note"]}
    sections = {"stop": {"env_steps": 60}, "replay": {"warmup_steps": 30}}
    run = new_flow_run(PLANT, kwargs, agent={"type": "sac", "batch_size": 8}, env=env, **sections)
    path = export(run.start().finish(), tmp_path)
    policy, serve = load_policy(path), serve_as_tf_serving_does(tmp_path)
    environment = environment_of(policy)

    nested, plain = Plant(**kwargs), Plant(masks="flat")  # both fail on an illegal action
    (observation, info), (_, plain_info) = nested.reset(seed=0), plain.reset(seed=0)
    for _ in range(6):
        action, _ = policy.act(observation, action_mask=info[MASK_KEY])
        served = serve(
            observation_0=observation["level"][None], action_mask=plain_info[MASK_KEY][None]
        )
        for name, array in flat("action", action | {"mode": np.array(action["mode"])}).items():
            [part] = served[name.replace("/", ".")]
            assert (part.shape, part.dtype) == (array.shape, array.dtype)
            assert part == pytest.approx(array, abs=0.01)
        step = {"observation": observation, MASK_KEY: info[MASK_KEY]}
        body = json.dumps(step, default=np.ndarray.tolist).encode()
        reply = reply_to(policy, parse_steps(ActRequest, body, environment)).model_dump(mode="json")
        assert reply["action"] == json.loads(json.dumps(action, default=np.ndarray.tolist))
        (observation, *_, info), (*_, plain_info) = nested.step(action), plain.step(action)

    (folder := tmp_path / "recorded").mkdir()
    Recorder(Player(path.read_bytes())).record(folder, "plant-v0", 3, seed=0, noise=0.5)
    summary = ingest(zipped(folder), str(tmp_path), "recorded")
    assert summary.arrays["actions/valves/0"].shape == [21, 2]
    spec = run.spec.replace_at("data.demonstrations", "recorded")
    datasets = load_datasets(str(tmp_path), spec, environment)  # checks actions against masks
    assert not datasets.warnings and not joined(datasets.demonstrations)[MASK_KEY].all()
