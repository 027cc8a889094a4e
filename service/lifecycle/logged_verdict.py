"""Says whether a run with no environment is estimated to beat the logged policy. Pure."""

from replayforge.analysis.paired import lead
from replayforge.api_schema.summary import Verdict
from replayforge.protocol.messages import Played
from replayforge.service.lifecycle.causes import figure


def judge_by_logs(best: Played, logged: Played, gamma: float) -> tuple[Verdict, str]:
    """The verdict, and the same in words."""
    ours, theirs = figure(best.score.mean_return), figure(logged.score.mean_return)
    figures = f"{ours} against {theirs}, discounted by {gamma:g}"
    if doubt := best.score.estimate and best.score.estimate.doubt:
        return Verdict.LEFT_THE_DATA, (
            f"The best policy leaves the data: {doubt}. So its estimate ({figures}) is worthless, "
            "and it may be better or worse. Log more, and more varied actions, or try it in a "
            "simulator."
        )
    if (ahead := lead(best.values, logged.values, 1)) and ahead.is_clear:
        return Verdict.ESTIMATED_BETTER, (
            f"The best policy is estimated to beat the logged one: {figures}. Try it with care."
        )
    return Verdict.NO_BETTER_THAN_LOGGED, (
        f"The best policy's estimate is not clearly above the logged return: {figures}. Logs can "
        "show a better way only where they tried other actions in like states."
    )
