"""The experience stream, the step budget and the priority store, on a real Redis."""

import numpy as np
import pytest
from scipy import stats

from replayforge.api_schema.status import Role
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import Assignment, Counters, WorkerId
from replayforge.workers.replay.table import ReplicaShard
from replayforge.workers.runtime.errors import Interrupted
from replayforge.workers.transport.control_link import ControlLink
from replayforge.workers.transport.experience_writer import ExperienceWriter
from replayforge.workers.transport.step_budget import StepBudget
from replayforge.workers.transport.weights import WeightPublisher, WeightSource
from tests.support.parts import episode, follow, items, new_replay_buffer, schema_of


@pytest.fixture
def run(new_run):
    replay = {"capacity": 200, "warmup_steps": 100, "priority_exponent": 0.5}
    return new_run("Count", replay=replay, actors={"count": 2}, stop={"updates": 1}).probe()


def new_writer(run, rank=0):
    return ExperienceWriter(ControlLink(run.client, run.assign(Role.ACTOR, rank)), run.spec)


def send(run, writer, steps, wanted=0):
    return writer.exchange(episode(steps, schema_of(run)), [float(steps)], wanted).grant


@pytest.mark.parametrize("replicas", [1, 3])
def test_rebuilt_replicas_draw_in_proportion_to_the_stored_priorities(run, replicas):
    writer, rng = new_writer(run), np.random.default_rng(0)
    for _ in range(6):
        send(run, writer, 20)
    priorities = rng.uniform(0.01, 10, 126)
    for rank in range(2):
        _, table, pages = follow(run, ReplicaShard(rank, 2))
        pages.update(items(table), priorities[items(table)])
        pages.save()

    seen = []
    for rank in range(replicas):
        table = follow(run, ReplicaShard(rank, replicas)).table
        ids = items(table)
        chances = np.sqrt(priorities[ids]) / np.sqrt(priorities[ids]).sum()
        sample = table.sample(rng, updates=100_000, batch_size=1)  # 1: draws are independent
        counts = np.bincount(sample.ids.ravel(), minlength=126)[ids]
        assert stats.chisquare(counts, chances * 100_000).pvalue > 0.001
        wrong = priorities[ids] ** 0.45 / (priorities[ids] ** 0.45).sum()
        assert stats.chisquare(counts, wrong * 100_000).pvalue < 0.001  # the test can tell
        reported = chances[np.searchsorted(ids, sample.ids[:100])] / replicas
        assert sample.probabilities[:100] == pytest.approx(reported, rel=1e-5)
        seen += ids.tolist()
    assert sorted(seen) == [row for row in range(126) if row % 21 != 20]


def test_a_later_attempts_priorities_win(run):
    send(run, new_writer(run), 4)
    for priority in [*range(1, 11), 16]:  # attempt 11 sorts before attempt 2 as text
        _, table, pages = follow(run)
        pages.update(items(table), np.full(4, float(priority)))
        pages.save()
    table = follow(run).table
    assert table.weights(items(table)).tolist() == [4] * 4


def test_trimming_frees_only_what_is_evicted(run):
    writer, keys = new_writer(run), Keys.of(run.id)
    reader, table, pages = view = follow(run)
    for _ in range(200):
        send(run, writer, 49)
        view.read()
        pages.update(items(table), items(table).astype(float))
        pages.save()
    reader.trim(table.store.oldest)
    pages.trim(table.store.oldest)
    assert (run.client.xlen(keys.chunks), run.client.hlen(keys.priorities)) == (4, 1)
    rebuilt_table = follow(run).table
    assert new_replay_buffer(run).env_steps == 200 * 49
    assert items(rebuilt_table).tolist() == items(table).tolist()
    assert rebuilt_table.weights(items(table)) == pytest.approx(table.weights(items(table)))


def test_a_retried_insert_counts_once(run, monkeypatch):
    evalsha = run.client.evalsha
    writer = new_writer(run)
    send(run, writer, 1)
    monkeypatch.setattr(run.client, "evalsha", lambda *words: evalsha(*words) and evalsha(*words))
    grant = send(run, writer, 5, wanted=10)
    assert (run.state.env_steps, run.state.episodes, run.state.return_sum) == (6, 2, 6)
    assert (grant.steps, grant.first_step) == (10, 6)
    assert follow(run).table.store.steps == 6


def test_a_replaced_worker_cannot_write_and_its_reservation_is_freed(run):
    stale, other = new_writer(run), new_writer(run, rank=1)
    stale_pages = follow(run).priorities
    assert stale.exchange(None, [], 70).grant.steps == 70
    assert other.exchange(None, [], 70).grant.steps == 30
    fresh = new_writer(run)
    follow(run)
    for write in (lambda: send(run, stale, 5), stale_pages.save):
        with pytest.raises(Interrupted, match="replaced"):
            write()
    assert run.state.env_steps == 0
    assert fresh.exchange(None, [], 100).grant.steps == 70


def test_nothing_can_be_written_to_a_closed_run(run):
    writer = new_writer(run)
    run.control.close()
    with pytest.raises(Interrupted):
        send(run, writer, 5)
    assert run.client.exists(*Keys.of(run.id).all()) == 0


def test_policy_lag_is_a_mean_over_the_steps_that_arrive(run):
    writer = new_writer(run)
    send(run, writer, 5)
    buffer = new_replay_buffer(run)
    assert buffer.take_policy_lag() is None  # what a new learner catches up on has none
    for policy_updates, steps in ((0, 1), (40, 10), (90, 30), (500, 9)):
        writer.exchange(episode(steps, schema_of(run)), [], 0, policy_updates)
    buffer.read_stream(updates=100)
    assert buffer.take_policy_lag() == (1 * 100 + 10 * 60 + 30 * 10 + 9 * 0) / 50
    assert buffer.take_policy_lag() is None


def test_actors_get_the_warm_up_and_then_only_what_the_learner_allows(run):
    writer = new_writer(run)
    budget = StepBudget(ControlLink(run.client, run.assign(Role.LEARNER)), run.spec)
    assert send(run, writer, 90, wanted=50).steps == 10
    assert send(run, writer, 10, wanted=50).steps == 0
    budget.set_limit(130, Counters(updates=7), replay_size=100)
    assert writer.exchange(None, [], 50).grant[:3] == (30, 100, False)
    budget.stop("seconds")
    budget.stop("updates")
    assert writer.exchange(None, [], 50).grant[:3] == (0, 100, True)
    assert (run.state.stop, run.state.updates) == ("seconds", 7)


def test_an_actor_fetches_each_version_once_even_if_it_has_fewer_updates(run):
    link = ControlLink(run.client, run.assign(Role.ACTOR))
    writer, source = ExperienceWriter(link, run.spec), WeightSource(link)

    def fetch():
        return source.fetch_if_changed(writer.exchange(None, [], 0).policy_version)

    assert fetch() is None
    for updates, weights in ((90, b"newer"), (40, b"after a rollback")):
        WeightPublisher(ControlLink(run.client, run.assign(Role.LEARNER))).publish(weights, updates)
        assert (fetch(), fetch(), source.updates) == (weights, None, updates)


def test_many_actors_add_no_spec_to_redis_and_nothing_to_what_the_learner_reads(new_run):
    run = new_run("Count")
    actors = [WorkerId(run.id, Role.ACTOR, rank, 1) for rank in range(1024)]
    run.control.assign_all(actors, Assignment(spec=run.spec))
    last = ControlLink(run.client, actors[-1])
    assert last.assignment().spec == run.spec
    assert run.client.hlen(last.connection.keys.assignments) == 1

    learner = ControlLink(run.client, run.assign(Role.LEARNER))
    assert (len(run.state.heartbeats), learner.state().heartbeats) == (1025, {})
    StepBudget(learner, run.spec).stop("seconds")
    last.finish()
    assert learner.state().finished == {"actor-1023"}
