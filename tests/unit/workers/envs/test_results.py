"""What `reset` and `step` may return, and the error messages for anything else."""

import inspect
import re
import sys
import types

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from replayforge.api_schema.sections import EnvSpec
from replayforge.policy import codec
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.spaces import describe_actions, describe_observations
from replayforge.workers.runtime import user_code
from replayforge.workers.runtime.errors import (
    EnvironmentFault,
    EnvironmentMismatch,
    EnvironmentUnavailable,
    WorkerError,
)
from tests.support.collecting import check_env, describe, random_rows
from tests.support.odd_envs import Buggy, Habit

ODD = "tests.support.odd_envs"


def rows_of(env):
    return {name: column.tolist() for name, column in random_rows(env, steps=5).items()}


@pytest.mark.parametrize(
    "habit",
    [
        {"on_reset": lambda x, info: [x.tolist(), None]},
        {"on_step": lambda *result: list(result)},
        {"on_step": lambda x, *rest: (x[None], *rest)},
        {"on_step": lambda x, *rest: (float(x[0]), *rest)},
        {"on_step": lambda x, r, end, cut, _: (x, np.array([[r]]), np.array([end]), [cut], None)},
        {"on_step": lambda x, r, end, cut, _: (x, [r], float(end), {}, [])},
        {"on_step": lambda x, r, end, cut, info: (x, int(r), np.bool_(end), None, info)},
    ],
)
def test_a_harmless_habit_gives_the_same_rows(habit):
    assert rows_of(Habit(**habit)) == rows_of(Habit())


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize(
    ("habit", "cause"),
    [
        ({"on_step": lambda x, r, end, _, info: (x, r, end, info)}, "step gave 4 .* 5 .*truncated"),
        ({"on_step": lambda *result: (*result, 0)}, "step .*must return 5 values"),
        ({"on_step": lambda *result: None}, "step must return 5 values"),
        ({"on_reset": lambda x, _: x}, r"reset .*must return 2 values \(observation, info\)"),
        ({"on_reset": lambda x, _: None}, "reset must return 2 values"),
        ({"on_reset": lambda x, _: (0.5, 0.5)}, "reset must return 2 values"),
        ({"on_step": lambda x, r, end, cut, _: (x, r, end, {"a": 1}, cut)}, "truncated is {'a'"),
        ({"on_step": lambda x, r, end, cut, info: (x, r, end, info, cut)}, "info is False"),
        ({"on_step": lambda x, r, end, *rest: (x, r, [end] * 2, *rest)}, "terminated is .*one"),
        ({"on_step": lambda x, r, end, *rest: (x, end, 0.5, *rest)}, "terminated is 0.5"),
        ({"on_step": lambda *result: sys.exit(0)}, "SystemExit: 0"),
        ({"on_step": lambda x, r, *rest: (x, None, *rest)}, "reward should be one number, not N"),
        ({"on_step": lambda x, *rest: (None, *rest)}, "observation should hold numbers.* is None"),
    ],
)
def test_any_other_form_is_refused_with_its_cause(habit, cause, is_wrapped):
    env = Habit(**habit)
    if is_wrapped:  # these unpack the results first
        env = gymnasium.wrappers.TransformObservation(env, lambda x: x, None)
    with pytest.raises(EnvironmentFault, match=f"^environment 0 failed [^:]*: {cause}"):
        rows_of(env)


@pytest.mark.parametrize(
    ("space", "seen", "stored"),
    [
        (spaces.Discrete(3), lambda steps: steps, [0, 1, 2, 2]),
        (spaces.Discrete(3, start=-2), lambda steps: -steps, [0, -1, -2, -2]),
        (spaces.Box(0, 255, (), np.uint8), lambda steps: 86 * steps, [0, 86, 172, 255]),
        (spaces.Box(-1, 1, ()), lambda steps: 1e6 * steps, [0, 1e6, 2e6, 3e6]),
    ],
)
def test_a_terminal_observation_may_lie_outside_its_space(space, seen, stored):
    env = Habit(on_step=lambda x, *rest: (seen(int(x[0])), *rest), space=space)
    assert rows_of(env)["observation_0"][:4] == stored


def test_a_truncated_episodes_last_observation_must_lie_in_its_space():
    env = Habit(
        on_step=lambda x, r, end, _, info: (x, r, False, end, info), space=spaces.Discrete(3)
    )
    with pytest.raises(EnvironmentFault, match=r"is 3, which is outside its space .*bootstraps"):
        rows_of(env)


def test_an_axis_of_one_never_excuses_a_transposed_observation():
    environment = describe(Habit(space=spaces.Box(0, 9, (2, 1, 3))))
    grid = np.arange(6).reshape(2, 3)
    assert codec.encode_observation(environment, grid[None])[0][:, 0].tolist() == grid.tolist()
    with pytest.raises(codec.InputError, match=r"has shape \(3, 2\)"):
        codec.encode_observation(environment, grid.T)


@pytest.mark.parametrize("agent", [{}, {"action_masks": False}])
def test_reset_needs_a_seed_but_no_options(agent):
    check = check_env(agent, id=f"{ODD}:NoOptions-v0", kwargs={"max_episode_steps": 7})
    assert check.spec.evaluation.max_episode_steps == 7
    with pytest.raises(WorkerError, match=r"NoSeed\.reset takes no `seed`; define reset\(self, \*"):
        check_env(agent, id=f"{ODD}:NoSeed-v0")


def test_what_comes_from_old_gym_or_is_missing_is_named(monkeypatch):
    with pytest.raises(EnvironmentUnavailable, match="sets no observation_space"):
        make_env(EnvSpec(id=f"{ODD}:NoSpace-v0"))
    old_box = type("Box", (), {"__module__": "gym.spaces.box"})()
    for describe_space in (describe_actions, describe_observations):
        with pytest.raises(EnvironmentMismatch, match=r"gym\.spaces\.box\.Box, but should come"):
            describe_space(old_box)
    old_gym = types.SimpleNamespace(registry={"Old-v0": None})
    monkeypatch.setitem(sys.modules, "gym.envs.registration", old_gym)
    with pytest.raises(EnvironmentUnavailable, match="registered with the old `gym` package"):
        make_env(EnvSpec(id="Old-v0"))


@pytest.mark.parametrize("where", ["init", "reset", "step", "mask"])
def test_a_failure_names_the_users_file_and_line(where):
    lines, first = inspect.getsourcelines(Buggy.fail_in)
    place = f"{inspect.getfile(Buggy)}, line {first + len(lines) - 1}, in fail_in"
    with pytest.raises(WorkerError, match=re.escape(place)):
        check_env(id=f"{ODD}:Buggy-v0", kwargs={"where": where})


@pytest.mark.parametrize("folder", ["project", "site-packages"])
@pytest.mark.parametrize(
    "line", ["import no_such_module", "def broken(:", "import yaml_like; yaml_like.load()"]
)
def test_a_failed_import_names_the_users_line_and_not_a_librarys(
    tmp_path, monkeypatch, folder, line
):
    own, library = tmp_path / folder / "failing_env.py", tmp_path / "site-packages/yaml_like.py"
    for path, text in {own: f"\n{line}\n", library: "def load():\n    1 / 0\n"}.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        monkeypatch.syspath_prepend(path.parent)
    for spec in (
        EnvSpec(id="failing_env:Any-v0"),
        EnvSpec(id="CartPole-v1", wrappers=[{"import": "failing_env:Wrapper"}]),
    ):
        with pytest.raises(EnvironmentUnavailable, match=re.escape(f"({own}, line 2")):
            make_env(spec)


def test_an_error_in_no_code_of_the_users_names_no_file():
    with pytest.raises(EnvironmentUnavailable) as caught:
        make_env(EnvSpec(id="CartPole-v1", kwargs={"gravity": 1}))
    assert user_code.locate(caught.value.__cause__) is None
