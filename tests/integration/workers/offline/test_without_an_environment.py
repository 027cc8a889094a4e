"""Runs on a dataset alone: its spaces, its labels, and the estimates that score it."""

import numpy as np
import pytest

from harness.datasets import store
from harness.lockstep import Run, RunFailed
from replayforge.api_schema.datasets import TableOptions
from replayforge.api_schema.status import Role
from replayforge.datasets.ingest import ingest
from replayforge.service.lifecycle.causes import Evidence
from replayforge.service.lifecycle.verdict import summarise_run
from replayforge.workers.offline.datasets import load_datasets
from tests.support.fake_learner import fake_learner

SMALL = {"network": {"hidden": [16]}}
LEVEL = {"type": "box", "low": [0.5], "high": [9.5], "shape": [], "dtype": "float32"}
FAN = {"type": "discrete", "labels": ["off", "on"]}


@pytest.fixture
def new(redis_url, tmp_path):
    runs = []

    def make(**sections):
        document = {"data": {"offline": "logs"}, "stop": {"updates": 64}} | sections
        runs.append(Run(redis_url, str(tmp_path), document))
        return runs[-1]

    yield make
    for run in runs:
        run.control.close()


def upload(folder, action, observation="level,weather", episodes=150):
    """A fan earns 10 in the sun, and costs 10 in the rain. It was switched at random."""
    rng, lines = np.random.default_rng(0), ["day,level,weather,fan,stage,valve,kw,gain,done"]
    for day in range(episodes):
        for hour in range(4):
            is_sunny, is_on = rng.integers(2, size=2)
            seen = f"{rng.normal(500, 100):.1f},{['rain', 'sun'][is_sunny]}"
            done = f"{FAN['labels'][is_on]},{hour + 1},{[0.5, 9.5][hour % 2]},{hour * 100}"
            lines.append(f"{day},{seen},{done},{is_on * (20 * is_sunny - 10)},{hour == 3}")
    (path := folder / "log.csv").write_text("\n".join(lines))
    columns = {"observation": [observation], "action": [action], "reward": "gain"}
    ingest(
        path, str(folder), "logs", 2**30, TableOptions(**columns, episode="day", terminated="done")
    )


def summary_of(run):
    comparison = run.reports("concluded")[-1].comparison
    return summarise_run(Evidence(run.spec, comparison, [], run.environment.rewards, 0))


def test_a_table_alone_gives_a_policy_that_speaks_its_labels_and_is_estimated_rightly(
    new, tmp_path
):
    upload(tmp_path, "fan")
    agent = {"gamma": 0.5, "learning_rate": 0.01} | SMALL
    run = (
        new(agent=agent, stop={"updates": 600}, evaluation={"every_updates": 300}).start().finish()
    )
    policy, summary = run.policy(), summary_of(run)
    assert policy.act({"weather": "sun", "level": 480, "other": "x"})[0] == "on"
    assert policy.act([480, "rain"])[0] == "off"
    with pytest.raises(ValueError, match="weather is 'fog', but should be one of 'rain', 'sun'"):
        policy.act([480, "fog"])
    logs = load_datasets(str(tmp_path), run.spec, run.environment).offline
    [held] = logs.chunks(held_out=True)
    assert (logs.steps, held.steps, logs.warnings) == (480, 120, [])
    rewards = held.columns["reward"].reshape(-1, 5)[:, 1:]
    assert summary.logged.mean_return == pytest.approx((rewards @ 0.5 ** np.arange(4)).mean())
    assert summary.best.mean_return == pytest.approx(
        5 * 1.875, abs=2
    )  # the sun shines half the time
    assert summary.verdict == "estimated_better"


@pytest.mark.parametrize(
    ("columns", "space"),
    [
        ("stage", {"type": "discrete", "n": 4, "start": 1}),
        ("valve,kw", LEVEL | {"low": [0.5, 0], "high": [9.5, 300], "shape": [2]}),
        (
            "stage,kw",
            {"type": "box", "low": [1, 0], "high": [4, 300], "shape": [2], "dtype": "int64"},
        ),
        ("valve,fan", {"type": "dict", "spaces": {"valve": LEVEL, "fan": FAN}}),
    ],
)
def test_the_action_space_is_what_was_logged(new, tmp_path, columns, space):
    upload(tmp_path, columns, "level,kw" if "kw" not in columns else "level", episodes=5)
    run = new().probe()
    env = run.spec.model_dump(mode="json")["env"]
    assert env["action_space"] == space
    assert env["observation_space"]["names"] == run.environment.columns
    assert run.reports("noted")[0].message.startswith("Picked iql")
    assert len(run.reports("noted")) == 1


def test_declared_labels_and_names_are_matched_by_their_text(new, tmp_path):
    upload(tmp_path, "fan", "level,kw", episodes=5)
    spaces = {
        "observation_space": {"type": "box", "names": ["kw", "level"]},
        "action_space": {"type": "discrete", "labels": ["on", "boost", "off"]},
    }
    run = new(env=spaces).probe()
    [rows] = (
        x.columns for x in load_datasets(str(tmp_path), run.spec, run.environment).offline.chunks()
    )
    assert rows["observation_0"][:4, 0].tolist() == [0, 100, 200, 300]
    is_step = rows["position"] > 0
    assert (rows["action"][is_step] == np.where(rows["reward"][is_step], 0, 2)).all()
    spaces["action_space"]["labels"] = ["on", "boost"]
    with pytest.raises(RunFailed, match="'fan' holds 'off', which is not a declared label"):
        new(env=spaces).probe()


def test_arrays_without_rewards_are_copied_and_the_last_policy_is_kept(new, tmp_path):
    rng = np.random.default_rng(0)
    arrays = {"observations/arm/angle": rng.normal(size=(50, 2)), "actions": np.arange(50) % 2}
    masks = np.tile([True, True, False], (50, 1))
    store(arrays | {"action_masks": masks, "dones": np.arange(50) % 10 == 9}, str(tmp_path), "logs")
    run = new(agent=SMALL, evaluation={"every_updates": 32})
    run.factories[Role.LEARNER] = fake_learner
    run.start().finish()
    assert (run.spec.agent.type, run.reports("scored"), run.reports("concluded")) == ("bc", [], [])
    assert run.reports("noted")[-1].reason == "not_evaluated"
    assert run.artifacts.manifest(run.artifacts.policy("best")).position.updates == 64
    assert run.policy().act({"arm": {"angle": [0, 0]}}, action_mask=[0, 0, 1])[0] == 2


def test_a_policy_that_leaves_the_data_is_warned_of_and_cannot_start_a_run_of_other_bounds(
    new, tmp_path
):
    rng = np.random.default_rng(0)
    arrays = {"observations": rng.normal(size=(500, 3)), "actions": rng.normal(8, 0.1, (500, 1))}
    flags = {"terminations": np.arange(500) % 10 == 9, "truncations": np.zeros(500, bool)}
    store(arrays | flags | {"rewards": np.ones(500)}, str(tmp_path), "logs")
    run = new(
        agent={"type": "td3"} | SMALL, env={"action_space": {"type": "box", "low": -10, "high": 10}}
    )
    run.factories[Role.LEARNER] = fake_learner  # so the policy stays near 0
    run.start().finish()
    assert [note.reason for note in run.reports("noted")] == ["left_the_data"]
    assert summary_of(run).verdict == "left_the_data"
    online = {"env": {"id": "Pendulum-v1"}, "data": {}, "initial_weights": {"experiment": run.id}}
    with pytest.raises(RunFailed, match="from -10 to 10, which here goes from -2 to 2"):
        new(**online).probe()
    declared = {"type": "box", "low": -10, "high": 10}
    assert new(
        **online
        | {
            "env": {
                "external": True,
                "observation_space": {"type": "box", "shape": [3]},
                "action_space": declared,
            }
        }
    ).probe()


def test_initial_weights_whose_keys_or_labels_have_moved_are_refused(new, tmp_path):
    upload(tmp_path, "fan", episodes=5)
    source = new(agent=SMALL)
    source.factories[Role.LEARNER] = fake_learner
    env = source.start().finish().spec.model_dump(mode="json")["env"] | {"external": True}
    swapped = {"type": "dict", "spaces": dict(reversed(env["observation_space"]["spaces"].items()))}
    for changes, cause in [
        ({"observation_space": swapped}, "the order level, weather, which here is weather, level"),
        (
            {"action_space": FAN | {"labels": ["on", "off"]}},
            "action as off, on, which here is on, off",
        ),
    ]:
        with pytest.raises(RunFailed, match=cause):
            new(env=env | changes, data={}, initial_weights={"experiment": source.id}).probe()


def test_a_few_long_episodes_are_estimated_over_their_whole_length(new, tmp_path):
    rng, ends = np.random.default_rng(0), np.arange(303) % 101 == 100
    arrays = {"observations": rng.normal(size=(303, 2)), "actions": rng.integers(2, size=303)}
    arrays |= {"rewards": np.ones(303), "terminations": np.zeros(303, bool), "truncations": ends}
    store(arrays, str(tmp_path), "logs")
    run = new(agent=SMALL | {"gamma": 0.99})
    run.factories[Role.LEARNER] = fake_learner
    logged = summary_of(run.start().finish()).logged
    assert logged.mean_return == pytest.approx((1 - 0.99**100) / 0.01, rel=0.02)
