"""`evaluate` on a stored policy, against a plain Gymnasium loop."""

import json
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from typer.testing import CliRunner

from replayforge import load_policy
from replayforge.api_schema.sections import EvaluationSpec
from replayforge.cli import evaluation
from replayforge.cli.app import app
from replayforge.cli.baseline import Baseline
from replayforge.workers.envs.checked import TimeStep
from replayforge.workers.envs.spaces import describe_actions
from replayforge.workers.evaluator.episodes import Outcome
from tests.stored.make import HERE

PENDULUM = HERE / "format-1-suspended/data/artifacts/experiments/9e8fffbb6e5d/policies/best.zip"
RULES = """
import gymnasium

def brake(observation):
    print("noise")
    return -min(max(float(observation[2]), -1), 1)

def broken(observation):
    return 1 / 0

def too_strong(observation):
    return 9

class Metered(gymnasium.Wrapper):
    def step(self, action):
        *result, _ = self.env.step(action)
        return *result, {"effort": abs(float(action[0]))}

def steady(observation):
    return -0.25

def constant(observation):
    return ANSWER
"""
T_4 = 2.7764  # the 97.5% point of Student's t, with 4 degrees of freedom


@pytest.fixture(autouse=True)
def rules(tmp_path, monkeypatch):
    (tmp_path / "my_rules.py").write_text(RULES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_rules", None)


def evaluate(*arguments, episodes=5):
    command = ["evaluate", str(PENDULUM), "--episodes", str(episodes), *arguments]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def returns(act, seeds, **kwargs):
    env, totals = gymnasium.make("Pendulum-v1", **kwargs), []
    for seed in seeds:
        observation, total, is_over = env.reset(seed=seed)[0], 0.0, False
        while not is_over:
            observation, reward, _, is_over, _ = env.step(act(observation))
            total += reward
        totals.append(total)
    return np.array(totals)


def test_a_folder_of_code_must_hold_the_environment_under_the_name_that_is_given(tmp_path):
    with pytest.raises(ValueError, match=r"env\.import: .* but my_rules is\. Write my_rules"):
        evaluate("--set", f"code={tmp_path}", "--set", "env.import=lab.my_rules:Lab")


def test_all_play_the_same_episodes_in_the_new_conditions():
    settings = ["--set", "env.kwargs.g=3", "--set", "env.max_episode_steps=230"]
    report = json.loads(evaluate(*settings, "--baseline", "my_rules:brake", "--json").stdout)
    policy, conditions = load_policy(PENDULUM), {"g": 3, "max_episode_steps": 230}
    ours = returns(lambda x: policy.act(x)[0], report["seeds"], **conditions)
    theirs = returns(lambda x: -np.clip(x[2:], -1, 1), report["seeds"], **conditions)
    scores = report["scores"]
    assert scores["policy"]["return"]["values"] == pytest.approx(ours)
    assert scores["baseline"]["return"]["values"] == pytest.approx(theirs)
    assert scores["random"]["length"]["values"] == [230] * 5  # the run's limit was 200
    for found, values in (
        (scores["policy"]["return"], ours),
        (report["differences"]["baseline"]["return"], ours - theirs),
    ):
        mean, margin = values.mean(), T_4 * values.std(ddof=1) / np.sqrt(5)
        expected = [mean - margin, mean, mean + margin]
        assert [found[x] for x in ("low", "mean", "high")] == pytest.approx(
            expected, abs=margin / 1000
        )


def test_numbers_from_info_are_scored_and_can_give_the_verdict():
    result = evaluate(
        *("--set", "env.wrappers=[{import: 'my_rules:Metered'}]"),
        *("--set", "evaluation.info={effort: max, absent: last, efort: sum}"),
        *("--set", "evaluation.metric=info_effort", "--set", "evaluation.direction=min"),
        *("--baseline", "my_rules:steady"),
    )
    lines = [line.split() for line in result.stdout.splitlines()]
    at = next(index for index, line in enumerate(lines) if line[:1] == ["info_effort"])
    assert lines[at + 1][:5] == ["baseline", "0.25", "0.25", "to", "0.25"]
    assert "By info_effort, the policy is better than random play." in result.stdout
    assert "15 of 15 episodes gave no info['absent']" in result.stderr
    assert "info['efort'] was 0 or absent" in result.stderr and "effort" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "env.id=CartPole-v1"], r"the action space is now Discrete\(2\)"),
        (["--set", "env.kwargs.gravity=3"], "could not build .* 'gravity'"),
        (["--set", "agent.gamma=0.5"], "agent.gamma: cannot be set here; choose from env.kwargs"),
        (["--set", "env.frame_stack=2"], "env.frame_stack: cannot be set here"),
        (["--set", "env.kwargs.g"], "should look like"),
        (["--set", "evaluation.metric=info_cost"], "evaluation.metric: should be one of"),
        (["--baseline", "my_rules"], "should look like module:function"),
        (["--baseline", "my_rules:brak"], "has no attribute 'brak'"),
        (["--baseline", "my_rules:broken"], r"broken: ZeroDivisionError.*my_rules.py, line 9"),
        (["--baseline", "my_rules:too_strong"], r"returned 9, which is not an action of Box"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        evaluate(*arguments, episodes=1)


def test_a_baseline_may_answer_in_plain_numbers_but_is_never_rounded(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    space = spaces.Dict(gear=spaces.Discrete(3), pedals=spaces.Tuple([spaces.Box(0, 1, (1,))]))
    act = Baseline("my_rules:constant").behaviour(space, describe_actions(space))(0)

    def action_for(answer):
        sys.modules["my_rules"].ANSWER = answer
        return act(TimeStep([], None, 0.0, False, False, {}, None))

    action = action_for({"gear": 2.0, "pedals": [0.5]})
    assert space.contains(action) and action == {"gear": 2, "pedals": ([0.5],)}
    for gear, pedals in ((1.5, [0.5]), (1, [np.nan]), (1, []), (None, [0.5]), ("1", [0.5])):
        with pytest.raises(ValueError, match="not an action of"):
            action_for({"gear": gear, "pedals": pedals})


def test_a_perfect_success_rate_still_has_an_interval_and_one_episode_has_none():
    def score(count):
        outcomes = {"policy": [Outcome(1.0, 1, True, {})] * count}
        return evaluation.compare(outcomes, EvaluationSpec())["scores"]["policy"]["success"]

    assert (score(10)["low"], score(10)["high"]) == pytest.approx((0.7225, 1), abs=1e-4)  # Wilson
    assert score(1) == {"mean": 1, "low": None, "high": None, "values": [1]}


def test_a_baselines_masked_actions_are_counted(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    space, baseline = spaces.Discrete(2, start=5), Baseline("my_rules:constant")
    sys.modules["my_rules"].ANSWER = 6
    act = baseline.behaviour(space, describe_actions(space))(0)
    for mask in ([True, False], [False, True], [True, False]):
        act(TimeStep([], np.array(mask), 0.0, False, False, {}, None))
    assert "took 2 masked action(s)" in next(baseline.warnings())


def test_episodes_that_are_cut_short_are_reported():
    assert "cut short" not in evaluate(episodes=1).stderr
    cut = evaluate("--set", "evaluation.max_episode_steps=9", episodes=1)
    assert "2 of 2 episodes were cut short at 9 steps" in cut.stderr
