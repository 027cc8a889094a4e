"""The weights' way to the actors: the run's budget, a node's cache, half precision and age."""

import errno
import os
import stat
import time

import numpy as np
import pytest
import safetensors.numpy

from replayforge.api_schema.status import Role
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import ExitCode
from replayforge.system import node_folder
from replayforge.workers.learner.hooks import publish
from replayforge.workers.runtime.runner import Runner
from replayforge.workers.transport.control_link import ControlLink
from replayforge.workers.transport.experience_writer import ExperienceWriter
from replayforge.workers.transport.weight_cache import NoCache
from replayforge.workers.transport.weights import WeightPublisher, WeightSource, node_cache
from tests.support.parts import episode, schema_of

HOUR = 3600


@pytest.fixture
def run(new_run):
    return new_run("Count", actors={"count": 4}).probe()


@pytest.fixture
def node(tmp_path, monkeypatch):
    (root := tmp_path / "node").mkdir()
    monkeypatch.setenv(node_folder.VARIABLE, str(root))
    return root


def link(run, role, rank=0):
    return ControlLink(run.client, run.assign(role, rank))


def sources(run, caches, seconds_per_byte=0.0):
    links = (link(run, Role.ACTOR, rank) for rank in range(len(caches)))
    return [WeightSource(x, y, seconds_per_byte) for x, y in zip(links, caches, strict=True)]


def fetch(run, source):
    weights = source.fetch_if_changed(run.state.policy_version.encode())
    return weights and bytes(weights)


def backdate(run, field, seconds):
    run.client.hincrbyfloat(Keys.of(run.id).policy, field, -seconds)


def spoil_weights_in_redis(run):
    run.client.hset(Keys.of(run.id).policy, "weights", b"from Redis")


class Impatient(NoCache):
    """Asks at every chance, and keeps the wait that it was given."""

    def set_next_turn(self, seconds):
        self.hours = round(seconds / HOUR)


def test_all_actors_draw_on_one_budget_and_get_turns_in_order(run):
    caches = [Impatient() for _ in range(4)]
    actors = sources(run, caches, seconds_per_byte=HOUR)
    WeightPublisher(link(run, Role.LEARNER)).publish(b"8 bytes.", 0)
    assert [fetch(run, actor) for actor in actors] == [b"8 bytes.", None, None, None]
    assert [cache.hours for cache in caches] == [0, 9, 18, 27]  # with an eighth to spare
    backdate(run, "counted_at", 8 * HOUR)
    assert [fetch(run, actor) for actor in actors[1:3]] == [b"8 bytes.", None]
    assert [cache.hours for cache in caches[1:3]] == [28, 37]


@pytest.mark.parametrize("is_shared", [False, True])
def test_an_actor_asks_no_more_until_its_turn(run, node, is_shared):
    cache = node_cache(run.id) if is_shared else NoCache()
    first, second = sources(run, [NoCache(), cache], seconds_per_byte=HOUR)
    WeightPublisher(link(run, Role.LEARNER)).publish(b"a", 0)
    assert (fetch(run, first), fetch(run, second)) == (b"a", None)
    backdate(run, "counted_at", 10 * HOUR)
    assert fetch(run, second) is None
    cache.set_next_turn(0)
    assert fetch(run, second) == b"a"


def test_a_node_fetches_each_version_once_into_private_files(run, node):
    first, second = sources(run, [node_cache(run.id), node_cache(run.id)])
    publisher = WeightPublisher(link(run, Role.LEARNER))
    for updates, weights in enumerate((b"one\nline", b"two")):
        publisher.publish(weights, updates)
        assert fetch(run, first) == weights
        spoil_weights_in_redis(run)
        assert (fetch(run, second), fetch(run, second)) == (weights, None)
        assert (second.updates, second.published_at) == (updates, first.published_at)
    assert {stat.S_IMODE(path.stat().st_mode) for path in node.glob("*/*")} == {0o600}


def test_a_waiting_node_hands_out_its_copy_but_none_from_before_a_rollback(run, node):
    caches = [node_cache(run.id) for _ in range(3)]
    first, second, third = sources(run, caches)
    publisher = WeightPublisher(link(run, Role.LEARNER))
    publisher.publish(b"old", 90)
    fetch(run, first)
    caches[0].set_next_turn(HOUR)
    publisher.publish(b"new", 100)
    assert (fetch(run, first), fetch(run, second), second.updates) == (None, b"old", 90)
    WeightPublisher(link(run, Role.LEARNER)).publish(b"rolled back", 40)
    assert fetch(run, third) is None
    caches[0].set_next_turn(0)
    assert [fetch(run, x) for x in (third, first)] == [b"rolled back"] * 2


@pytest.mark.parametrize("shift", [10, -HOUR], ids=["later", "clock set back"])
def test_another_actor_takes_over_a_fetch_that_never_ends(run, node, monkeypatch, shift):
    frozen, other, now = node_cache(run.id), node_cache(run.id), time.time()
    monkeypatch.setattr(time, "time", lambda: now + 5)
    assert (frozen.claim_turn(), other.claim_turn()) == (True, False)
    monkeypatch.setattr(time, "time", lambda: now + shift)
    assert other.claim_turn()


def test_with_a_full_folder_each_actor_fetches_for_itself(run, node, monkeypatch, caplog):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    actors = sources(run, [node_cache(run.id), node_cache(run.id), node_cache(run.id, node / "no")])
    WeightPublisher(link(run, Role.LEARNER)).publish(b"a", 0)
    monkeypatch.setattr(os, "replace", refuse)
    assert [fetch(run, actor) for actor in actors] == [b"a"] * 3
    assert caplog.text.count("cannot share weights") == 3
    assert list(node.iterdir()) == []


def test_the_age_of_weights_is_summed_over_the_steps_that_they_took(run):
    actor = link(run, Role.ACTOR)
    writer, source = ExperienceWriter(actor, run.spec), WeightSource(actor)
    publisher = WeightPublisher(link(run, Role.LEARNER))
    writer.exchange(episode(7, schema_of(run)), [], 0, source.updates, source.published_at)
    for updates, (hours, steps) in enumerate([(1, 10), (5, 30)]):
        publisher.publish(b"a", updates)
        backdate(run, "published_at", hours * HOUR)
        fetch(run, source)
        writer.exchange(episode(steps, schema_of(run)), [], 0, source.updates, source.published_at)
    assert run.state.policy_steps == 40
    assert run.state.policy_age_sum / HOUR == pytest.approx(1 * 10 + 5 * 30, rel=0.01)


def test_a_network_that_sees_raw_units_is_sent_exact(new_flow_run, monkeypatch):
    monkeypatch.setattr(publish, "_MAX_EXACT_BYTES", 0)
    agent = {"network": {"hidden": [128, 128], "normalize_observations": False}}
    run = new_flow_run("FarFromZero", agent=agent, actors={"count": 2})
    run.probe().launch(Role.LEARNER)
    run.round()
    sent = safetensors.numpy.load(run.client.hget(Keys.of(run.id).policy, "weights"))
    assert {x.dtype.name for x in sent.values()} == {"float32"}


def test_real_actors_wait_for_their_first_weights_and_leave_no_folder(
    new_flow_run, node, monkeypatch
):
    monkeypatch.setattr(publish, "_MAX_EXACT_BYTES", 0)
    agent = {"network": {"hidden": [128, 128], "normalize_observations": True}}
    run = new_flow_run("Count", agent=agent, actors={"count": 2}, replay={"warmup_steps": 0})
    run.probe().launch(Role.LEARNER)
    run.round()
    policy = Keys.of(run.id).policy
    graph, sent = run.client.hmget(policy, "graph", "weights")
    halved = [x.shape for x in safetensors.numpy.load(sent).values() if x.dtype == np.float16]
    assert halved == [(128, 128)]
    ActingGraph(graph).load_weights(sent)

    neighbour = node_cache(run.id)
    neighbour.set_next_turn(HOUR)
    actor = Runner(run.assign(Role.ACTOR), run.redis_url, run.artifacts_url)
    actor.step(), actor.step()
    assert (run.state.env_steps, run.state.waiting["actor-0"]) == (0, "the first policy")
    assert run.client.hget(Keys.of(run.id).state, "reserved") == b"0"
    neighbour.set_next_turn(0)
    neighbour.close()
    actor.step(), actor.step(), actor.step()
    assert run.state.policy_steps == run.state.env_steps > 0
    assert [path.name for path in node.glob("*/w*")] == ["weights"]
    actor.interrupt()
    assert actor.step() == ExitCode.INTERRUPTED
    assert list(node.iterdir()) == []
