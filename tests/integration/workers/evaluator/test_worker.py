"""Scoring and the best policy, in whole runs whose evaluation episodes pay what the test says."""

import itertools
import math

import gymnasium
import pytest

from harness.lockstep import RunFailed
from replayforge.api_schema.sections import EnvSpec
from replayforge.api_schema.status import Role
from replayforge.policy import archive
from replayforge.protocol.artifacts import BEST_CHECKPOINT, unpack
from replayforge.workers.evaluator.worker import Evaluator
from replayforge.workers.learner.checkpoints import Checkpoint
from replayforge.workers.runtime.context import derive_seed
from tests.toy_envs import Count


class Scripted(Count):
    """Has the spaces of `Count`. Its one step pays `reward_for(seed)`, and has a cost in `info`."""

    def __init__(self, reward_for, costs):
        super().__init__(lengths=[1])
        self.reward_for, self.costs = reward_for, iter(costs)

    def reset(self, *, seed=None, options=None):
        self.reward = self.reward_for(seed)
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, *ended, _ = super().step(action)
        return observation, self.reward, *ended, {"cost": next(self.costs, 0)}


@pytest.fixture
def scripted_run(new_flow_run):
    """Makes a run on `Count`, whose evaluator alone plays `Scripted`."""

    def scripted_evaluator(context):
        context.spec = context.spec.model_copy(update={"env": EnvSpec(id="Scripted-v0")})
        return Evaluator(context)

    def make(reward_for, costs=(), **sections):
        gymnasium.register("Scripted-v0", lambda: Scripted(reward_for, costs))
        run = new_flow_run("Count", **sections)
        run.factories[Role.EVALUATOR] = scripted_evaluator
        return run

    yield make
    gymnasium.registry.pop("Scripted-v0", None)


def test_the_best_is_a_scored_snapshot_and_the_target_must_hold_twice(scripted_run):
    returns, seeds = iter([3, 7, 7, 12, 0, 5, 10, 11]), []
    run = scripted_run(
        lambda seed: seeds.append(seed) or next(returns, 4),
        replay={"warmup_steps": 50},
        evaluation={"every_env_steps": 100, "episodes": 1},
        stop={"mean_return": 10},
    ).start()
    run.until(lambda state: len(run.reports("scored")) == 3)
    run.launch(Role.EVALUATOR)  # its next attempt remembers the best
    run.finish()
    scores = [(r.position.env_steps, r.score.mean_return, r.is_best) for r in run.reports("scored")]
    assert scores == [
        (100, 3, True),
        (200, 7, True),
        (300, 7, True),
        (400, 6, False),
        (500, 5, False),
        (600, 10.5, True),
    ]
    best = run.artifacts.manifest(run.artifacts.policy("best")).position
    assert (best.env_steps, best.updates) == (600, 275)
    assert (run.state.stop, run.final_return) == ("mean_return", 4)
    assert len(set(seeds)) == 9
    assert run.artifacts.snapshots() == []


def test_without_a_target_snapshots_share_their_episodes_and_the_final_score_does_not(scripted_run):
    seeds, evaluation = [], {"every_updates": 20, "episodes": 2}
    run = scripted_run(
        lambda seed: seeds.append(seed) or 1, evaluation=evaluation, stop={"updates": 60}
    )
    played = 2 * len(run.start().finish().reports("scored"))
    assert played >= 6 and seeds[0] != seeds[1]
    assert seeds[:played] == seeds[:2] * (played // 2)
    assert seeds[played:] and not set(seeds[played:]) & set(seeds[:2])


def test_the_best_policy_keeps_its_checkpoint_and_another_run_starts_from_it(scripted_run, new_run):
    returns = itertools.chain([1, 5], itertools.repeat(0))
    evaluation = {"every_updates": 20, "episodes": 1}
    plain = {"network": {"hidden": [16], "normalize_observations": False}}  # no statistics to move
    first = scripted_run(
        lambda _: next(returns), agent=plain, evaluation=evaluation, stop={"updates": 100}
    )
    first.start().finish()
    best = first.artifacts.manifest(first.artifacts.policy("best")).position
    assert Checkpoint.read(first.artifacts, BEST_CHECKPOINT).position == best
    assert best.updates == 40

    def weights(run, choice):
        files = unpack(run.artifacts.read(run.artifacts.policy(choice)))
        assert not any("checkpoint" in name for name in files)
        return files[archive.WEIGHTS]

    agent = plain | {"optimizer": "sgd", "learning_rate": 1e-30}  # too small to move a weight
    source = {"experiment": first.id}
    second = new_run("Count", agent=agent, initial_weights=source, seed=1, stop={"updates": 2})
    second.start().finish()
    assert weights(second, "latest") == weights(first, "best") != weights(first, "latest")
    assert second.state.updates == 2

    network = plain["network"] | {"hidden": [32]}
    wider = new_run("Count", agent={"network": network}, initial_weights=source)
    with pytest.raises(RunFailed, match=r"q/0 is \(2, 16\) there, and \(2, 32\) here"):
        wider.start().finish()


def test_damage_never_lets_a_worse_policy_become_the_best(scripted_run):
    def reward_for(seed):
        """5 for the first snapshot, in any round of scoring, and 1 for all others."""
        if not (scored := run.reports("scored")):
            return 5
        path = (run.spec.seed, Role.EVALUATOR, scored[0].position.env_steps, 20)
        return 5 if seed in {derive_seed(*path, round_, 0) for round_ in range(4)} else 1

    evaluation = {"every_updates": 20, "episodes": 1}
    stop = {"updates": 200, "mean_return": 99}  # a target gives each snapshot its own seeds
    run = scripted_run(reward_for, evaluation=evaluation, stop=stop).start()
    artifacts, best = run.artifacts, run.artifacts.policy("best")

    def cut(name):
        artifacts.write(name, artifacts.read(name)[:500])

    def after_a_score():
        count = len(run.reports("scored"))
        run.until(lambda _: len(run.reports("scored")) > count)
        manifest = artifacts.manifest(best)
        assert (manifest.position.updates, manifest.score.mean_return) == (20, 5)
        return artifacts.files(best)[archive.WEIGHTS]

    run.until(lambda state: state.updates >= 20)
    weights = after_a_score()
    cut(best)  # under an evaluator that has a copy
    assert after_a_score() == weights

    del run.workers[Role.EVALUATOR, 0]
    run.until(lambda _: len(artifacts.snapshots()) == 2)
    cut(best)  # and with none, while worse ones wait for a score
    cut(snapshot := artifacts.snapshots()[0])
    run.launch(Role.EVALUATOR)
    assert after_a_score() == weights
    notes = [(note.reason, note.message.split()[0]) for note in run.reports("noted")]
    assert notes == [("file_rebuilt", best)] * 2 + [("snapshot_damaged", snapshot)]
    assert run.finish().final_return == 5
    assert [report.best for report in run.reports("scored")].count(None) == 1


def test_only_the_first_outlying_return_is_taken_for_a_glitch(scripted_run):
    returns = itertools.chain([-2, 998, -2, -4, -2, 998], itertools.repeat(-2))
    evaluation = {"every_env_steps": 100, "episodes": 2}
    run = scripted_run(
        lambda seed: next(returns),
        replay={"warmup_steps": 50},
        evaluation=evaluation,
        stop={"env_steps": 200},
    )
    run.start().finish()
    assert [report.score.mean_return for report in run.reports("scored")] == [-3, 498]
    assert [report.reason for report in run.reports("noted")] == ["glitch"]


@pytest.mark.parametrize(("direction", "best"), [("min", 2), ("max", 9)])
def test_a_number_from_info_picks_the_best_policy(scripted_run, direction, best):
    costs = [math.nan, 5, 2, 9, 4]
    evaluation = {"every_updates": 20, "episodes": 1}
    run = scripted_run(lambda _: 1, costs, evaluation=evaluation, stop={"updates": 100}).probe()
    by_cost = {"info": {"cost": "sum"}, "metric": "info_cost", "direction": direction}
    run.spec = run.spec.replace(evaluation=run.spec.evaluation.replace(**by_cost))
    run.start().finish()
    assert run.artifacts.manifest(run.artifacts.policy("best")).score.info == {"cost": best}
    assert [report.reason for report in run.reports("noted")] == ["info_unreadable"]


def test_held_out_conditions_are_for_scoring_alone(new_flow_run):
    evaluation = {"info": {"price (€)": "last", "books.days": "max"}, "env_kwargs": {"price": 7}}
    run = new_flow_run(
        "tests.support.measured_envs:Shop-v0",
        {"price": 2, "days": 3},
        replay={"warmup_steps": 50},
        evaluation=evaluation,
        stop={"env_steps": 200},
    )
    [report] = run.start().finish().reports("concluded")
    played = [getattr(report.comparison, x) for x in ("best", "last", "random", "constant")]
    assert [x.score.info for x in played] == [{"price (€)": 7, "books.days": 3}] * 4
    assert report.comparison.last.position.env_steps == 200
    assert run.spec.env.kwargs["price"] == 2
