"""Says whether a run learned, from the final comparison with baselines. Pure."""

from replayforge.analysis.paired import Lead, lead
from replayforge.api_schema.summary import Result, Summary, Verdict
from replayforge.protocol.messages import Comparison, Played
from replayforge.service.lifecycle.causes import Evidence, figure, likeliest_cause
from replayforge.service.lifecycle.logged_verdict import judge_by_logs

_COLLAPSE_SHARE = 0.5  # of the best policy's lead over the strongest baseline that it beats
_NOTICEABLE_SHARE = 0.1  # of the best policy's score, or of its lead over random play if less
_TIE_SHARE = 0.02  # of the lead over random play; an amount never lands exactly on the best one
_MIN_EPISODES = 4
_BAD = (Verdict.NO_BETTER_THAN_RANDOM, Verdict.NO_BETTER_THAN_CONSTANT, Verdict.COLLAPSED)


def summarise_run(evidence: Evidence) -> Summary:
    comparison, evaluation = evidence.comparison, evidence.spec.evaluation
    metric = evaluation.metric
    cause = None
    if comparison.logged:
        verdict, message = judge_by_logs(comparison.best, comparison.logged, evaluation.gamma or 0)
    else:
        verdict = judge(comparison, metric, evaluation.sign)
        message = _describe(verdict, comparison, metric)
    if verdict in _BAD:
        cause, why = likeliest_cause(verdict, evidence)
        message = f"{message} {why}"
    if not comparison.logged and _last_is_better(comparison, evaluation.sign):
        message += " The last policy is clearly better than the best: use --checkpoint latest."
    last, random, constant, logged = (
        played and _result(played, metric)
        for played in (comparison.last, comparison.random, comparison.constant, comparison.logged)
    )
    return Summary(
        metric=metric,
        direction=evaluation.direction,
        best=_result(comparison.best, metric),
        last=last,
        random=random,
        constant=constant,
        logged=logged,
        constant_action=comparison.constant and comparison.constant.action,
        verdict=verdict,
        cause=cause,
        message=message,
    )


def judge(comparison: Comparison, metric: str, sign: int) -> Verdict:
    def lead_over(other: Played | None) -> Lead | None:
        """None for a player that was cut short after too few episodes to tell lead from luck."""
        best = comparison.best.values
        is_enough = other and len(other.values) >= min(len(best), _MIN_EPISODES)
        return lead(best, other.values, sign) if other and is_enough else None

    over_random, over_constant = lead_over(comparison.random), lead_over(comparison.constant)
    if over_random and not over_random.is_clear:
        return Verdict.NO_BETTER_THAN_RANDOM
    verdict = Verdict.LEARNED if over_random else Verdict.UNKNOWN
    if over_constant and not over_constant.is_clear:
        is_tie = over_random and over_constant.mean >= -_TIE_SHARE * over_random.mean
        if not (is_tie and comparison.constant_is_unbeaten):
            return Verdict.NO_BETTER_THAN_CONSTANT
        verdict = Verdict.CONSTANT_SUFFICES
    gains = [each.mean for each in (over_random, over_constant) if each and each.is_clear]
    loss = lead_over(comparison.last)
    if gains and loss and loss.is_clear:
        size = min(abs(comparison.best.score.measure(metric) or 0), max(gains))
        if loss.mean > max(_COLLAPSE_SHARE * min(gains), _NOTICEABLE_SHARE * size):
            return Verdict.COLLAPSED
    return verdict


def _last_is_better(comparison: Comparison, sign: int) -> bool:
    """The best may have been picked for a lucky evaluation."""
    last, best = comparison.last, comparison.best
    gain = last and lead(last.values, best.values, sign)
    return bool(gain and gain.episodes >= _MIN_EPISODES and gain.is_clear)


def _describe(verdict: Verdict, comparison: Comparison, metric: str) -> str:
    best, last, random, constant = (
        figure(played.score.measure(metric) if played else None)
        for played in (comparison.best, comparison.last, comparison.random, comparison.constant)
    )
    match verdict:
        case Verdict.LEARNED:
            return f"The best policy beats random play: {metric} {best} against {random}."
        case Verdict.NO_BETTER_THAN_RANDOM:
            return (
                "The run did not learn: its best policy is no better than random play "
                f"({metric} {best} against {random})."
            )
        case Verdict.NO_BETTER_THAN_CONSTANT:
            return (
                "The run did not learn much: its best policy is no better than one constant "
                f"action ({metric} {best} against {constant})."
            )
        case Verdict.CONSTANT_SUFFICES:
            return (
                "The best policy beats random play, but is no better than one constant action "
                f"({metric} {best} against {constant}). Nothing that was tried beat that action "
                "in any episode, so it may be optimal."
            )
        case Verdict.COLLAPSED:
            return (
                f"The last policy has collapsed ({metric} {last}, against {best} for the best and "
                f"{random} for random play), so use the best."
            )
    return (
        f"Too few episodes of random play gave a {metric} to compare the best policy with. It may "
        "have run out of time, or made the environment fail; the evaluator's log says so."
    )


def _result(played: Played, metric: str) -> Result:
    fields = played.score.model_dump(include={"mean_return", "success_rate", "info", "episodes"})
    if played.position:
        fields |= played.position.model_dump(include={"env_steps", "updates"})
    return Result(value=played.score.measure(metric), **fields)
