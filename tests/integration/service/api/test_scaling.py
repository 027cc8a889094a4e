"""What the route that scales an experiment takes and refuses."""

import pytest

from replayforge import ApiError, Client
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import MemoryEstimate
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.lifecycle.records import Record, WorkerRecord
from replayforge.service.settings import Settings

MIB = 2**20
SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}
SPACES = {
    "observation_space": {"type": "box", "shape": [4]},
    "action_space": {"type": "discrete", "n": 2},
}
WORKERS = [WorkerRecord(role=role, rank=0) for role in ("probe", "actor", "learner")]
MEMORY = MemoryEstimate(redis_bytes=MIB, learner_bytes=MIB, actor_bytes=100 * MIB)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("api"), memory_bytes=10_000 * MIB)
    with (
        idle_context(settings) as context,
        serving(context, "token") as url,
        Client(url, "token") as client,
    ):
        yield context.store, client


@pytest.mark.parametrize(
    ("sections", "status", "actors", "refusal"),
    [
        ({}, {}, 50, None),
        ({}, {"state": "starting"}, 2, None),
        ({}, {}, 0, "422 actors: "),
        ({}, {}, 200, "409 200 actors of 100.0 MiB do not fit"),
        ({"replay": {"capacity": 200}}, {}, 50, "422 replay.capacity: must be at least"),
        ({"env": {"external": True} | SPACES}, {}, 2, "409 each open episode"),
        ({}, {"state": "suspended"}, 2, "409 the experiment is not running"),
        ({}, {"requested_action": "suspend"}, 2, "409 the experiment is not running"),
        ({}, {"state": "starting", "workers": WORKERS[:1]}, 2, "409 the experiment has yet"),
    ],
)
def test_only_the_count_changes_and_only_where_it_can(api, sections, status, actors, refusal):
    store, client = api
    spec = ExperimentSpec.model_validate(SPEC | sections)
    status = {"state": "running", "workers": WORKERS, "memory": MEMORY} | status
    id_ = store.add(Record(spec=spec, **status)).id
    expected = client.get(id_)["spec"]
    if refusal:
        with pytest.raises(ApiError) as error:
            client.scale(id_, actors=actors)
        assert f"{error.value.status} {error.value}".startswith(refusal)
    else:
        expected["actors"]["count"] = actors
        assert client.scale(id_, actors=actors)["spec"] == expected
    assert client.get(id_)["spec"] == expected
    store.remove(id_)
