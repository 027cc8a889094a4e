"""The names and layouts of other tools give the same rows, and what is ambiguous is refused."""

import gymnasium
import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replayforge.datasets.array_names import ALIASES
from replayforge.datasets.ingest import ingest
from replayforge.workers.runtime.errors import DatasetMismatch
from tests.support.bad_datasets import HDF5_TRICKS, refusal
from tests.support.dataset_samples import (
    assert_same_rows,
    collect,
    joined,
    npz,
    steps_of,
    without,
    zipped,
)

STEP = np.arange(12)
LAST = STEP % 4 == 3
NEVER = np.zeros(12, bool)
THREE_EPISODES = {
    "observations": np.linspace(0, 0.1, 48, dtype=np.float32).reshape(12, 4),
    "actions": STEP % 2,
    "rewards": np.ones(12),
    "terminals": NEVER,
}


@pytest.fixture
def sample():
    """Has both endings."""
    sample = collect("CartPole-v1", {"max_episode_steps": 17}, steps=100)
    table = sample.table()
    assert (table["terminations"] & ~table["truncations"]).any()
    assert (table["truncations"] & ~table["terminations"]).any()
    return sample


def summary(path):
    return ingest(path, str(path.parent / "artifacts"), path.stem)


def rows_of(sample, path):
    return joined(sample.load(path).demonstrations)


def hdf5(folder, arrays):
    with h5py.File(path := folder / "data.hdf5", "w") as file:
        file.update(arrays)
    return path


def ends_of(table):
    ends = table["terminations"] | table["truncations"]
    ends[-1] = True
    return ends


def as_sb3(*tables, spare=0):
    """A `ReplayBuffer`'s arrays, with an environment for each table."""
    both = {name: np.stack([table[name] for table in tables], axis=1) for name in tables[0]}
    terminated, truncated = both.pop("terminations"), both.pop("truncations")
    both["dones"] = np.float32(terminated | truncated)
    both["timeouts"] = np.float32(truncated & ~terminated)
    both["actions"] = both["actions"].reshape(*terminated.shape, -1)
    return {n: np.concatenate([a, np.zeros_like(a[:spare])]) for n, a in both.items()}


@settings(max_examples=30)
@given(data=st.data())
def test_any_spelling_gives_the_same_rows(tmp_path_factory, data):
    sample = collect("CartPole-v1", {"max_episode_steps": 17}, steps=60)
    styles = [str, str.upper, lambda x: x.title().replace("_", ""), lambda x: x.removesuffix("s")]
    table = {}
    for name, array in sample.table().items():
        spelling = data.draw(st.sampled_from([name, *ALIASES[name].split()]))
        table[data.draw(st.sampled_from(styles))(spelling)] = array
    assert_same_rows(rows_of(sample, npz(tmp_path_factory.mktemp("names"), table)), sample.rows)


@pytest.mark.parametrize(
    "marks",
    [
        {"truncated": LAST},
        {"Truncateds": LAST, "timeouts": np.float32(LAST)},
        {"done": LAST},
        {"episode_terminals": LAST},
        {"episode_starts": STEP % 4 == 0},
        {"episode_id": 7 - STEP // 4},
        {"traj_ids": np.repeat(["b", "a", "c"], 4)},
        {"infos/TimeLimit.truncated": LAST},
    ],
    ids=lambda marks: next(iter(marks)),
)
def test_no_step_crosses_a_reset(tmp_path, marks):
    path = npz(tmp_path, THREE_EPISODES | marks)
    found = summary(path)
    assert (found.episodes, found.steps, found.unused_arrays) == (3, 9, [])
    assert found.skipped_steps == {"no_next_observation": 3}
    rows = rows_of(collect("CartPole-v1"), path)
    assert (rows["position"].tolist(), rows["terminal"].any()) == ([0, 1, 2, 3] * 3, False)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"truncated": LAST, "timeouts": NEVER}, "truncated and timeouts both stand for"),
        ({"obs": np.zeros((12, 4))}, "observations and obs both stand for"),
        ({"dones": LAST, "timeouts": NEVER}, "dones ends an episode at entry 3"),
        ({"terminals": LAST, "timeouts": LAST}, "may stand for either ending"),
        ({"episode_ids": STEP % 2}, "comes back after another"),
        ({"cut": LAST}, "rename it to infos/cut"),
        ({"masks": 1.0 - LAST}, "masks looks as if"),
        ({"t": STEP % 4}, "t looks as if"),
        ({"game": STEP // 4}, "game looks as if"),
        ({"step_type": np.tile([0, 1, 1, 2], 3)}, "step_type looks as if"),
        ({"lengths": [4, 4, 4]}, "lengths looks as if"),
        ({"offsets": [0, 4, 8]}, "offsets looks as if"),
        ({"episode_ends": [4, 8, 12]}, "episode_ends looks as if"),
        ({"timeouts": NEVER, "was_reset": LAST}, "was_reset looks as if"),
        ({"is_first": STEP % 4 == 0, "is_last": LAST}, "before it (Dreamer) or after it (RLDS)"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, extra, cause):
    assert cause in refusal(npz(tmp_path, THREE_EPISODES | extra))


@pytest.mark.parametrize(
    ("marks", "extra"),
    [
        ({"terminals": LAST}, {"masks": 1.0 - LAST, "t": STEP % 4, "lengths": [4, 4, 4]}),
        ({"terminals": LAST}, {"infos/cut": STEP == 5, "step": STEP, "seeds": [1, 2, 3]}),
        ({"timeouts": LAST}, {"success": STEP == 5, "deterministic": STEP % 2, "episodes": 3}),
        ({"timeouts": LAST}, {"states": STEP, "notes": np.array([{}]), "observations/name": ["a"]}),
        ({"timeouts": LAST}, {"next_action_masks": np.ones((12, 2)), "next_obs/more": STEP}),
    ],
)
def test_harmless_arrays_are_listed(tmp_path, marks, extra):
    found = summary(npz(tmp_path, THREE_EPISODES | marks | extra))
    assert (found.episodes, found.unused_arrays) == (3, sorted(extra))


def test_without_actions_only_the_observations_are_used(tmp_path):
    found = summary(npz(tmp_path, without(THREE_EPISODES, "actions") | {"u": STEP}))
    assert list(found.arrays) == ["observations"]
    assert found.unused_arrays == ["rewards", "terminals", "u"]


def test_minaris_unused_arrays_are_listed_once(tmp_path):
    folder = collect("Taxi-v4", {"max_episode_steps": 9}).minari(tmp_path / "taxi-v0")
    with h5py.File(folder / "data" / "main_data.hdf5", "a") as file:
        for episode in file.values():
            episode["infos/prob"] = np.ones(10)
    assert summary(zipped(folder)).unused_arrays == ["infos/prob"]
    assert "a part of a Minari dataset" in refusal(folder / "data" / "main_data.hdf5")
    folder = collect("Shapes", {"observations": "nested"}).minari(tmp_path / "nested-v0")
    assert summary(zipped(folder)).unused_arrays == []


@pytest.mark.parametrize("envs", [1, 3])
@pytest.mark.parametrize("spare", [0, 20])
def test_a_stable_baselines3_buffer(tmp_path, envs, spare):
    samples = [collect("CartPole-v1", {"max_episode_steps": 17}, 60, seed) for seed in range(envs)]
    path = npz(tmp_path, as_sb3(*(sample.table() for sample in samples), spare=spare))
    wanted = {name: np.concatenate([x.rows[name] for x in samples]) for name in samples[0].rows}
    assert_same_rows(rows_of(samples[0], path), wanted)
    assert summary(path).skipped_steps == ({"unfilled": envs * spare} if spare else {})


def test_stable_baselines3s_scaled_actions_are_not_taken_for_the_environments(tmp_path):
    sample = collect("Pendulum-v1")
    buffer = as_sb3(sample.table())
    assert_same_rows(rows_of(sample, npz(tmp_path, buffer)), sample.rows)
    buffer["actions"] /= 2
    with pytest.raises(DatasetMismatch, match="unscale_action"):
        sample.load(npz(tmp_path, buffer))
    rows = rows_of(sample, npz(tmp_path, buffer | {"terminations": np.zeros((30, 1))}))
    np.testing.assert_allclose(rows["action"], sample.rows["action"] / 2, atol=1e-6)


def test_two_leading_axes_must_show_which_is_time(tmp_path, sample):
    buffer = as_sb3(sample.table(), collect("CartPole-v1", steps=100, seed=1).table())
    assert "which is time" in refusal(npz(tmp_path, without(buffer, "next_")))
    swapped = {name: array.swapaxes(0, 1) for name, array in buffer.items()}
    assert "a row for each episode" in refusal(npz(tmp_path, swapped))


@pytest.mark.parametrize("count", [1, 3])
def test_a_vector_environments_resets_are_no_steps(tmp_path, sample, count):
    envs = gymnasium.make_vec("CartPole-v1", count, "sync", max_episode_steps=17)
    envs.action_space.seed(0)
    (observation, _), steps = envs.reset(seed=0), []
    for _ in range(80):
        action = envs.action_space.sample()
        steps.append((observation, action, *envs.step(action)[:4]))
        observation = steps[-1][2]
    names = "obs", "action", "next_obs", "reward", "terminated", "truncated"
    table = dict(zip(names, map(np.array, zip(*steps, strict=True)), strict=True))
    is_real = table["reward"] == 1  # as every step of CartPole is
    columns = [table[name][is_real] for name in ("obs", "action", "reward", "next_obs")]
    wanted = sorted(np.column_stack([*columns, table["terminated"][is_real]]).tolist())
    path = npz(tmp_path, table)
    assert steps_of(rows_of(sample, path)) == wanted
    assert summary(path).skipped_steps == {"autoreset": (~is_real).sum()}


def test_d4rls_hdf5(tmp_path, sample):
    table = sample.table()
    table["terminals"] = table.pop("terminations")
    table["timeouts"] = table.pop("truncations") & ~table["terminals"]
    extra = {"infos/qpos": np.ones((100, 2)), "metadata/algorithm": np.bytes_("SAC")}
    path = hdf5(tmp_path, table | extra | {"metadata/policy/fc0/bias": np.zeros(100)})
    assert_same_rows(rows_of(sample, path), sample.rows)
    assert summary(path).unused_arrays == [*extra, "metadata/policy/fc0/bias"]
    path.write_bytes(path.read_bytes()[:-500])
    assert "the file is damaged" in refusal(path)


@pytest.mark.parametrize("cause", HDF5_TRICKS)
def test_an_hdf5_file_is_audited_as_minaris_is(tmp_path, cause):
    with h5py.File(path := hdf5(tmp_path, THREE_EPISODES), "a") as file:
        HDF5_TRICKS[cause](file.create_group("infos"), str(tmp_path / "other"))
    assert cause in refusal(path)


def test_a_time_limit_that_no_array_marks_fails_the_run(tmp_path):
    sample = collect("CartPole-v1")
    sample.spec = sample.spec.replace_at("evaluation.max_episode_steps", 4)
    with pytest.raises(DatasetMismatch, match="has 11 steps, but the time limit is 4"):
        sample.load(npz(tmp_path, THREE_EPISODES))
    for marks, steps in (({"truncations": NEVER}, 11), ({"terminals": LAST}, 12)):
        assert sample.load(npz(tmp_path, THREE_EPISODES | marks)).demonstrations.steps == steps


def test_d3rlpys_episodes(tmp_path):
    sample = collect("Blackjack-v1", steps=40)
    table = sample.table()
    ends = np.flatnonzero(ends_of(table))
    assert len(ends) > 10  # so that their names do not sort as their numbers do
    arrays = {"columns": ["observations", "actions"], "num_episodes": len(ends), "version": "2.1"}
    for index, steps in enumerate(np.split(np.arange(40), ends[:-1] + 1)):
        arrays |= {f"observations_{index}_{i}": table[f"observations/{i}"][steps] for i in range(3)}
        arrays |= {f"{name}_{index}": table[name][steps, None] for name in ("actions", "rewards")}
        arrays[f"terminated_{index}"] = bool(index % 2)
    table["terminations"] = np.isin(np.arange(40), ends[1::2])
    table["truncations"] = np.isin(np.arange(40), ends[::2])
    path = hdf5(tmp_path, arrays)
    assert_same_rows(rows_of(sample, path), rows_of(sample, npz(tmp_path, without(table, "next_"))))
    assert summary(path).unused_arrays == []


@pytest.mark.parametrize("layout", ["transitions", "trajectories"])
def test_imitation_does_not_tell_the_kind_of_an_ending(tmp_path, sample, monkeypatch, layout):
    table = sample.table()
    ends, terminated = ends_of(table), table["terminations"]
    arrays = {"acts": table["actions"], "rews": table["rewards"], "infos": np.full(100, {})}
    if layout == "transitions":
        arrays |= {"obs": table["observations"], "next_obs": table["next_observations"]}
        arrays["dones"] = ends
    else:
        arrays["obs"] = np.concatenate([episode["seen"] for episode in sample.env.episodes])
        arrays |= {"indices": np.flatnonzero(ends)[:-1] + 1, "terminal": np.ones(ends.sum(), bool)}
        terminated = terminated[ends]
    path = npz(tmp_path, arrays)
    assert summary(path).unused_arrays == ["infos"]
    with pytest.raises(DatasetMismatch, match="again with terminations, or with timeouts"):
        sample.load(path)
    told = npz(tmp_path, arrays | {"terminations": terminated})
    assert_same_rows(rows_of(sample, told), sample.rows)
    monkeypatch.setattr(type(sample.spec.agent), "uses_rewards", False)
    assert_same_rows(rows_of(sample, path), sample.rows | {"terminal": sample.rows["last"] & False})


def test_imitations_single_trajectory(tmp_path):
    arrays = {"obs": np.eye(5), "acts": STEP[:4], "terminal": [True], "indices": np.cumsum([])}
    found = summary(npz(tmp_path, arrays))
    assert (found.episodes, found.steps, found.unused_arrays) == (1, 4, [])


def test_a_stable_baselines_expert_file(tmp_path):
    arrays = {"obs": THREE_EPISODES["observations"], "actions": STEP[:, None] % 2}
    arrays |= {"rewards": np.ones(12), "episode_returns": np.full(3, 4.0)}
    found = summary(npz(tmp_path, arrays | {"episode_starts": STEP % 4 == 0}))
    assert (found.episodes, found.unused_arrays) == (3, ["episode_returns"])
    assert "terminations" not in found.arrays
