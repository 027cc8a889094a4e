"""Finds in a run's own numbers the likeliest reason that it did not learn, or collapsed. Pure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from replayforge.analysis.paired import lead
from replayforge.analysis.statistics import mean_interval
from replayforge.api_schema.environment import RewardRange
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint
from replayforge.api_schema.summary import Cause, Verdict
from replayforge.protocol.messages import Comparison, Played

_FEW_UPDATES = 1000
_DIVERGED_FACTOR = 20  # times the largest value that the rewards could add up to
_MIN_TREND_POINTS = 6
_REWARDED_SHARE = 0.1  # of a baseline's return, by which the best policy must pass it


@dataclass(frozen=True)
class Evidence:
    spec: ExperimentSpec
    comparison: Comparison
    points: Sequence[CurvePoint]  # of training and of evaluation, each in its order
    rewards: RewardRange  # as the probe saw them
    updates: int

    def curve(self, name: str) -> list[float]:
        return [point.values[name] for point in self.points if name in point.values]


def likeliest_cause(verdict: Verdict, evidence: Evidence) -> tuple[Cause, str]:
    """The first cause that the numbers bear out, and a sentence or two on it."""
    comparison = evidence.comparison
    if verdict == Verdict.COLLAPSED:
        findings = _of_collapse(evidence)
    else:
        is_random = verdict == Verdict.NO_BETTER_THAN_RANDOM
        baseline = comparison.random if is_random else comparison.constant
        assert baseline, "the verdict comes from this baseline"
        findings = _of_failure_to_beat(baseline, evidence)
    return next((cause, why) for cause, why in findings.items() if why)


def _of_collapse(evidence: Evidence) -> dict[Cause, str | None]:
    return {
        Cause.VALUES_DIVERGED: _values_diverged(evidence),
        Cause.METRIC_NOT_REWARDED: _metric_not_rewarded(evidence, evidence.comparison.best),
        Cause.HELD_OUT_DIFFERS: _held_out_differs(evidence),
        Cause.UNSTABLE: "Training was unstable: try a lower agent.learning_rate.",
    }


def _of_failure_to_beat(baseline: Played, evidence: Evidence) -> dict[Cause, str | None]:
    return {
        Cause.NO_REWARD: _no_reward(evidence),
        Cause.VALUES_DIVERGED: _values_diverged(evidence),
        Cause.METRIC_NOT_REWARDED: _metric_not_rewarded(evidence, baseline),
        Cause.TOO_FEW_UPDATES: _too_few_updates(evidence),
        Cause.STILL_IMPROVING: _still_improving(evidence),
        Cause.SETTLED_ON_ONE_ACTION: _settled_on_one_action(evidence),
        Cause.HELD_OUT_DIFFERS: _held_out_differs(evidence),
        Cause.NOISE: _noise(evidence, baseline),
        Cause.UNKNOWN: _advice(evidence),
    }


def figure(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def _no_reward(evidence: Evidence) -> str | None:
    returns = evidence.curve("train_return")
    if not (evidence.spec.agent.uses_rewards and returns):
        return None
    # A point is a mean, so one point alone can hide episodes that differ.
    random = evidence.comparison.random
    if random and random.score.std_return and len(returns) < _MIN_TREND_POINTS:
        return None
    if not math.isclose(min(returns), max(returns), rel_tol=1e-6):
        return None
    return (
        f"Every training episode returned {figure(returns[0])}, so no reward told good actions "
        "from bad. Reward steps towards the goal, or add demonstrations."
    )


def _values_diverged(evidence: Evidence) -> str | None:
    spec, values = evidence.spec, evidence.curve("value")
    if not (spec.agent.uses_rewards and values):
        return None
    gamma = spec.agent.gamma
    horizon = 1 / (1 - gamma) if gamma < 1 else spec.evaluation.max_episode_steps or 1
    rewards = evidence.rewards
    sums = [
        *(horizon * reward for reward in (rewards.lowest, rewards.highest)),
        *(rewards.lowest_terminal, rewards.highest_terminal),
        *evidence.curve("train_return"),
        *evidence.curve("eval_return"),
    ]
    if not 0 < _DIVERGED_FACTOR * (bound := max(map(abs, sums))) < abs(values[-1]):
        return None
    return (
        f"Its value estimates diverged to {figure(values[-1])}, though the rewards add up to "
        f"{figure(bound)} at most. Lower agent.learning_rate or agent.gamma."
    )


def _metric_not_rewarded(evidence: Evidence, baseline: Played) -> str | None:
    metric, best = evidence.spec.evaluation.metric, evidence.comparison.best.score
    if metric == "return" or not evidence.spec.agent.uses_rewards:
        return None
    # The metric picked the best policy, so the last shows better what training aimed at.
    ours = max(best, (evidence.comparison.last or baseline).score, key=lambda x: x.mean_return)
    theirs = baseline.score
    noise = 2 * math.hypot(*(x.std_return / math.sqrt(x.episodes) for x in (ours, theirs)))
    margin = max(noise, _REWARDED_SHARE * abs(theirs.mean_return))
    if ours.mean_return - theirs.mean_return <= margin:
        return None
    return (
        f"It did raise the return, to {figure(ours.mean_return)} against "
        f"{figure(theirs.mean_return)}. Training follows the reward, so make it reflect {metric}."
    )


def _too_few_updates(evidence: Evidence) -> str | None:
    if evidence.updates >= _FEW_UPDATES:
        return None
    return f"It made only {evidence.updates:,} updates. Resume it with a later stop."


def _still_improving(evidence: Evidence) -> str | None:
    evaluation = evidence.spec.evaluation
    rise = _rise(evidence.curve(evaluation.curve), evaluation.sign, since=0.5)
    return rise and f"It was still improving, {rise}. Resume it with a later stop."


def _settled_on_one_action(evidence: Evidence) -> str | None:
    best, constant = evidence.comparison.best, evidence.comparison.constant
    if not constant or best.values != constant.values or evidence.spec.data.offline:
        return None
    return (
        "It scores exactly as one constant action does, and may have stopped exploring before it "
        "found better. Train for longer, or with more exploration."
    )


def _held_out_differs(evidence: Evidence) -> str | None:
    if not evidence.spec.evaluation.env_kwargs:
        return None
    rise = _rise(evidence.curve("train_return"), 1, since=0)
    return rise and (
        f"Training returns did rise, {rise}, so what it learned may not carry over to "
        "evaluation.env_kwargs. Train on more varied conditions."
    )


def _noise(evidence: Evidence, baseline: Played) -> str | None:
    ahead = lead(evidence.comparison.best.values, baseline.values, evidence.spec.evaluation.sign)
    if not ahead or ahead.mean <= 0:
        return None
    return (
        f"Its lead of {figure(ahead.mean)} is within the noise of {ahead.episodes} episodes, "
        f"which is {figure(ahead.high - ahead.mean)}. More evaluation.episodes would tell."
    )


def _advice(evidence: Evidence) -> str:
    check = (
        "the dataset holds good episodes"
        if evidence.spec.data.offline
        else "the observation holds what a decision needs"
    )
    return f"Its curves show no one cause. Check that {check}, or train for longer."


def _rise(curve: Sequence[float], sign: int, since: float) -> str | None:
    """Words for a clear rise from a quarter of the curve, starting at `since`, to its last."""
    if len(curve) < _MIN_TREND_POINTS:
        return None
    length = max(2, len(curve) // 4)
    start = min(int(since * len(curve)), len(curve) - 2 * length)
    before, after = curve[start : start + length], curve[-length:]
    noise = math.hypot(*(mean_interval(part)[1] - fmean(part) for part in (before, after)))
    if sign * (fmean(after) - fmean(before)) <= noise:
        return None
    return f"from {figure(fmean(before))} to {figure(fmean(after))}"
