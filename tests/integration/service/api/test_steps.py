"""`/steps`, through the real API and Redis to real actors and a real evaluator."""

import itertools
import json
from contextlib import ExitStack

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest

from harness.site import until
from replayforge import ApiError, Episode, RunOver, drive
from replayforge.api_schema.status import Role, State
from replayforge.policy.onnx_export.convert import to_onnx
from replayforge.protocol.artifacts import BEST_CHECKPOINT
from replayforge.workers.external.server import StepServer
from replayforge.workers.replay.chunk import Chunk, row_schema
from replayforge.workers.replay.store import RowStore
from tests.support.fake_learner import compiled_learner
from tests.support.outside_runs import outside_run

IDS = (f"episode-{number}" for number in itertools.count())
ODD_INFO = {"earlier_infos": 3, "cost": float("nan"), "deep": json.loads("[" * 250 + "]" * 250)}
SOON = {
    "replay": {"warmup_steps": 10},
    "evaluation": {"every_env_steps": 20, "episodes": 2, "info": {"cost": "sum"}},
}


@pytest.fixture
def new(redis_url, tmp_path):
    with ExitStack() as stack:
        yield lambda **sections: stack.enter_context(outside_run(redis_url, tmp_path, **sections))


@pytest.fixture(scope="module")
def shared(redis_url, tmp_path_factory):
    with outside_run(redis_url, tmp_path_factory.mktemp("shared")) as outside:
        yield outside


def step(episode, number, **more):
    return {"episode": episode, "step": number, "observation": [number, 0.5]} | more


def play(outside, length, reward=0.0, **more):
    name = next(IDS)
    for number in range(length + 1):
        outside.send(step(name, number, reward=reward, terminated=number == length, **more))


def stored_episodes(run):
    """Each episode's rows, found by replay's own links."""
    rows = run.rows()
    store = RowStore(row_schema(run.environment, 0), 10**5)
    for entry in run.client.xrange(f"replayforge:{{{run.id}}}:chunks"):
        store.append(store.end, Chunk.decode(entry[1][b"chunk"]))
    episodes = []
    for first in np.flatnonzero(rows["position"] == 0):
        ids = [first]
        while (following := store.get("next", np.array(ids[-1]))) != ids[-1]:
            ids.append(following)
        episodes.append({name: store.get(name, np.array(ids)).tolist() for name in rows})
    return [episode for episode in episodes if len(episode["position"]) > 1]


def test_replay_holds_each_step_once_however_calls_are_mixed_and_repeated(new):
    outside, rng = new(actors={"count": 2}, replay={"warmup_steps": 100}), np.random.default_rng(0)
    lengths = rng.integers(1, 15, 40)
    sent = [[] for _ in lengths]  # of each episode: its steps, each with the answer
    while unfinished := [i for i, steps in enumerate(sent) if len(steps) <= lengths[i]]:
        batch = []
        for index in rng.permutation(unfinished)[: rng.integers(1, 30)].tolist():
            if sent[index] and rng.random() < 0.3:
                batch.append((index, *sent[index][rng.integers(len(sent[index]))]))
                continue
            number, is_last = len(sent[index]), bool(len(sent[index]) == lengths[index])
            mask = (np.arange(3) != rng.integers(4)).tolist()
            ending = {"terminated" if index % 2 else "truncated": is_last}
            more = {"observation": [number, index], "reward": index + number / 16} | ending
            masks = {} if all(mask) else {"action_mask": mask}
            batch.append((index, step(index, number, **more, **masks), ...))
        actions = outside.send(*(request for _, request, _ in batch))
        for (index, request, earlier), action in zip(batch, actions, strict=True):
            if earlier is ...:
                sent[index].append((request, action))
            else:
                assert action == earlier
    run = outside.settle()
    assert (run.state.env_steps, run.state.episodes) == (lengths.sum(), len(lengths))
    assert len({lane // run.spec.env.max_open_episodes for lane in run.rows()["lane"]}) == 2
    found = {int(rows["observation_0"][0][1]): rows for rows in stored_episodes(run)}
    for index, steps in enumerate(sent):
        rows, (requests, actions) = found[index], zip(*steps, strict=True)
        masks = [request.get("action_mask", [True] * 3) for request in requests]
        assert rows["observation_0"] == [request["observation"] for request in requests]
        assert rows["reward"][1:] == [request["reward"] for request in requests[1:]]
        assert [*rows["action"][1:], None] == list(actions)
        assert rows["action_mask"] == masks
        assert all(mask[action] for mask, action in zip(masks, actions[:-1], strict=False))
        assert rows["terminal"][-1] == index % 2 and rows["last"] == [a is None for a in actions]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"observation": [1]}, r"1\.observation: has shape \(1,\), but should have shape \(2,\)"),
        ({"observation": [1, float("nan")]}, r"1\.observation: holds NaN"),
        ({"observation": [1, 1e39]}, r"1\.observation: holds NaN, infinity, or a number too"),
        ({"observation": [1, None]}, r"1\.observation: should hold numbers"),
        ({"observation": [1, "2"]}, r"1\.observation: should hold numbers, not text"),
        ({"reward": float("nan")}, r"1\.reward: should be a finite number"),
        ({"reward": None}, r"1\.reward: is null"),
        ({"action_mask": [0, 0, 0]}, r"1\.action_mask: allows no action"),
        ({"done": True}, r"1\.done: unknown key"),
        ({"step": 2}, r"1\.step: is 2, but episode .* is at step 1"),
        ({"step": 0}, r"1\.step: 0 of episode .* came before with other values"),
        ({"episode": "unknown"}, r"1\.episode: 'unknown' is not open"),
        ({"evaluation": True}, r"1\.episode: .* only some steps set `evaluation`"),
    ],
)
def test_a_bad_step_is_named_and_harms_no_episode(shared, changes, cause):
    good, bad = next(IDS), next(IDS)
    before = shared.settle().state.env_steps
    shared.send(step(good, 0), step(bad, 0))
    with pytest.raises(ApiError, match=cause) as refusal:
        shared.send(step(good, 1), step(bad, 1) | changes)
    assert refusal.value.status == 422
    assert None not in shared.send(step(good, 1), step(bad, 1))
    assert shared.settle().state.env_steps == before + 2


def test_a_lone_step_gets_a_lone_reply_and_a_list_takes_each_episode_once(shared):
    http, path, name = shared.client._http, f"/experiments/{shared.run.id}/steps", next(IDS)
    assert http.post(path, json=step(name, 0)).json()["action"] in range(3)
    assert http.post(path, json=step(name, 1, truncated=True)).json() == {"action": None}
    assert http.post(path, json=step(name, 5)).json()["errors"][0]["field"] == "episode"
    assert shared.send() == []
    with pytest.raises(ApiError, match=r"1\.episode: is twice in the list"):
        shared.send(step("twice", 0), step("twice", 1))


def test_an_episode_that_is_played_again_under_its_old_id_is_warned_of(shared):
    name = next(IDS)
    first, last = step(name, 0), step(name, 1, terminated=True)
    for request in (first, first, last, last):  # retries
        shared.send(request)
    assert not shared.run.reports("noted")
    for request in (first, last, first, last):
        shared.send(request)
    assert [event.reason for event in shared.run.reports("noted")] == ["episode_repeated"]


def test_open_episodes_are_limited_and_silent_ones_are_truncated(new, monkeypatch):
    now = 0.0  # a clock of the test's own, so that a busy machine makes no episode silent
    monkeypatch.setattr(StepServer.__init__, "__defaults__", (lambda: now,))
    outside = new(env={"max_open_episodes": 2, "silence_seconds": 0.5, "max_episode_steps": 50})
    for number in range(3):
        outside.send(step("silent", number), step("busy", number))
    with pytest.raises(ApiError, match="max_open_episodes is 2") as refusal:
        outside.send(step("third", 0))
    assert refusal.value.status == 503
    for number in range(3, 50):
        assert outside.send(step("busy", number)) != [None]
        now += 0.03
    assert outside.send(step("busy", 50)) == [None]  # the time limit
    until(lambda: outside.run.reports("noted"))
    with pytest.raises(ApiError, match="fallen silent"):
        outside.send(step("silent", 3))
    outside.send(step("third", 0), step("fourth", 0))
    with pytest.raises(ApiError, match="the list has 3 episodes") as refusal:
        outside.send(step("third", 1), step("fourth", 1), step("fifth", 0))
    assert refusal.value.status == 422
    outside.send(step("third", 1, truncated=True, terminated=None), step("fifth", 0))
    episodes = stored_episodes(outside.settle())
    ends = [(len(rows["last"]) - 1, rows["last"][-1], rows["terminal"][-1]) for rows in episodes]
    assert sorted(ends) == [(1, True, False), (2, True, False), (50, True, False)]


def test_a_killed_actor_costs_a_retry_and_joins_no_steps(new, monkeypatch):
    monkeypatch.setattr("replayforge.service.api.step_relay.ANSWER_SECONDS", 0.3)
    outside = new()
    for number in range(3):
        outside.send(step("a", number, reward=1))
    run = outside.settle()
    with outside.lock:
        del run.workers[Role.ACTOR, 0]
    reply = outside.client._http.post(f"/experiments/{run.id}/steps", json=step("a", 3))
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    monkeypatch.undo()
    with outside.lock:
        run.launch(Role.ACTOR)
    for number in range(3, 6):
        outside.send(step("a", number, reward=1, terminated=number == 5))
    seen = [[x[0] for x in rows["observation_0"]] for rows in stored_episodes(outside.settle())]
    assert seen == [[0, 1, 2], [3, 4, 5]]
    assert run.state.episodes == 0  # half of an episode has no return


@pytest.mark.parametrize(
    ("state", "status"), [(State.QUEUED, 503), (State.SUSPENDED, 503), (State.CANCELLED, 409)]
)
def test_callers_wait_for_a_run_that_may_go_on(shared, state, status, monkeypatch):
    monkeypatch.setattr("replayforge.service.api.steps.RECHECK_SECONDS", 0)

    def enter(state):
        assert shared.store.save(
            shared.store.get(shared.run.id).model_copy(update={"state": state})
        )

    enter(state)
    with pytest.raises(ApiError) as refusal:
        shared.send(step(next(IDS), 0))
    enter(State.RUNNING)
    assert refusal.value.status == status


def test_evaluation_episodes_pick_the_best_policy_and_confirm_the_target(new):
    outside = new(**SOON, stop={"mean_return": 10})
    run = outside.run
    play(outside, 1, reward=99, evaluation=True)  # before any training, so it does not count
    for returns in ([3, 5], [8], [2, 2, 99], [12, 12, 0], [12, 10, 11, 10]):
        play(outside, 20)
        outside.settle()
        for total in returns:
            play(
                outside,
                2,
                reward=total / 2,
                evaluation=True,
                info=ODD_INFO | {"is_success": total > 4},
            )
    until(lambda: not run.workers)
    scores = [(r.position.env_steps, r.score.mean_return, r.is_best) for r in run.reports("scored")]
    assert scores == [
        (20, 4, True),
        (40, 8, True),
        (60, 2, False),
        (80, 8, True),
        (100, 10.75, True),
    ]
    assert run.reports("scored")[0].score.success_rate == 0.5
    assert (run.state.stop, run.state.env_steps) == ("mean_return", 100)
    for name in (run.artifacts.policy("best"), BEST_CHECKPOINT):
        assert run.artifacts.manifest(name).score.mean_return == 10.75
    with pytest.raises(RunOver):
        Episode(outside.client, run.id).act([0, 0])


def test_every_way_of_acting_agrees_on_labels_masks_stacks_and_recurrent_state(new):
    modes, gears = ["eco", "boost"], ["low", "mid", "high"]
    parts = {"level": {"type": "box", "shape": []}, "mode": {"type": "discrete", "labels": modes}}
    env = {
        "observation_space": {"type": "dict", "spaces": parts},
        "action_space": {"type": "discrete", "labels": gears},
        "frame_stack": 2,
    }
    network = {"hidden": [16], "recurrent": {"sees_reward": True}, "normalize_observations": False}
    agent = {"type": "dqn", "epsilon": 0, "network": network}
    outside = new(env=env, agent=agent, replay={"warmup_steps": 0, "samples_per_insert": 0.001})
    run, rng = outside.run, np.random.default_rng(0)
    unmasked = run.artifacts.read(run.artifacts.policy("latest"))
    assert "action_mask" not in [
        x.name for x in onnx.load_from_string(to_onnx(unmasked)).graph.input
    ]
    policy, onnx_steps = run.policy("latest"), []
    episodes = [Episode(outside.client, run.id, evaluation=x) for x in (False, True)]
    state = None
    for number in range(40):
        level, mode, reward = rng.normal(0, 5), int(rng.integers(2)), rng.normal() * bool(number)
        mask = np.arange(3) != rng.integers(3) if number % 2 else None
        action, state = policy.act([level, modes[mode]], state, mask, reward)
        seen = {"mode": modes[mode], "level": level}
        assert [x.act(seen, reward, action_mask=mask) for x in episodes] == [action] * 2
        inputs = {"observation.level": np.float32([level]), "observation.mode": np.int32([mode])}
        legal = np.ones(3, bool) if mask is None else mask
        onnx_steps.append(
            (inputs | {"reward": np.float32([reward]), "action_mask": legal[None]}, action)
        )
    with outside.lock:
        run.suspend()  # saves the latest policy again, now that it has seen masks
    session = onnxruntime.InferenceSession(
        to_onnx(run.artifacts.read(run.artifacts.policy("latest")))
    )
    state = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
    for inputs, action in onnx_steps:
        [index], state = session.run(None, inputs | {"state": state})
        assert gears[index] == action
    assert len({action for _, action in onnx_steps}) > 1


class Lamps(gymnasium.Env):
    """Pays for naming the lamp that is lit. The third option is never legal, and is fatal."""

    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe()

    def step(self, action):
        assert action in (0, 1)
        self.steps, reward = self.steps + 1, float(action == self.lit)
        observation, info = self.observe()
        return observation, reward, False, self.steps == 5, info | {"cost": 2, "junk": object()}

    def observe(self):
        self.lit = self.np_random.integers(2)
        return np.eye(2)[self.lit], {"action_mask": np.array([1, 1, 0])}


def test_the_python_helper_trains_any_loop_to_its_target(new):
    outside = new(
        learner=compiled_learner,
        env={"action_space": {"type": "discrete", "labels": ["left", "right", "smash"]}},
        agent={"type": "dqn", "gamma": 0, "learning_rate": 0.02, "network": {"hidden": [16]}},
        replay={"warmup_steps": 100},
        evaluation={"every_env_steps": 200, "episodes": 4, "info": {"cost": "sum"}},
        stop={"env_steps": 5000, "mean_return": 5},
    )
    drive(outside.client, outside.run.id, [Lamps() for _ in range(8)])
    score = outside.run.reports("scored")[-1].score
    assert (outside.run.state.stop, score.mean_return) == ("mean_return", 5)
    assert (score.episodes, score.info) == (8, {"cost": 10})
