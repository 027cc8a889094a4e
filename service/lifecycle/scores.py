"""Applies the evaluator's reports to the record and its history."""

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.sections.evaluation import INFO_PREFIX
from replayforge.api_schema.status import CurvePoint, Level
from replayforge.api_schema.summary import Verdict
from replayforge.protocol.messages import FinalScoreReport, Score, ScoreReport
from replayforge.service.lifecycle.causes import Evidence
from replayforge.service.lifecycle.plan import Plan
from replayforge.service.lifecycle.verdict import summarise_run

_EVENTS: dict[str, tuple[Level, Reason]] = {
    Verdict.NO_BETTER_THAN_RANDOM: ("warning", Reason.DID_NOT_LEARN),
    Verdict.NO_BETTER_THAN_CONSTANT: ("warning", Reason.DID_NOT_LEARN),
    Verdict.CONSTANT_SUFFICES: ("info", Reason.CONSTANT_SUFFICES),
    Verdict.COLLAPSED: ("warning", Reason.POLICY_COLLAPSED),
    Verdict.NO_BETTER_THAN_LOGGED: ("info", Reason.DID_NOT_LEARN),
    Verdict.LEFT_THE_DATA: ("warning", Reason.LEFT_THE_DATA),
}


def apply_score(plan: Plan, report: ScoreReport) -> None:
    progress = plan.record.progress
    if report.best is None and (lost := progress.best_eval_return) is not None:
        message = (
            f"policies/best.zip, which scored {lost:.4g}, and best_checkpoint/best.zip are "
            "both damaged or missing. The best policy is chosen anew from update "
            f"{report.position.updates} on."
        )
        plan.add_event("warning", Reason.BEST_POLICY_LOST, message)
    plan.history.scores.append(_score_point(report))
    progress.eval_return, progress.eval_info = report.score.mean_return, report.score.info
    if best := (report.score if report.is_best else report.best):
        progress.best_eval_return, progress.best_eval_info = best.mean_return, best.info


def apply_final_score(plan: Plan, report: FinalScoreReport) -> None:
    record, history, score = plan.record, plan.history, report.score
    record.progress.final_return = score.mean_return
    record.progress.final_success_rate = score.success_rate
    record.progress.final_info = score.info
    if not (report.comparison and record.environment):
        return
    points = [*plan.observed.curves, *history.measurements, *history.scores]
    updates = (plan.observed.run or record.progress).updates
    evidence = Evidence(record.spec, report.comparison, points, record.environment.rewards, updates)
    before, record.summary = record.summary, summarise_run(evidence)
    is_news = not before or before.verdict != record.summary.verdict  # an evaluator may restart
    if is_news and (event := _EVENTS.get(record.summary.verdict)):
        plan.add_event(*event, record.summary.message)


def _score_point(report: ScoreReport) -> CurvePoint:
    position = report.position.model_dump(include={"env_steps", "updates", "seconds"})
    return CurvePoint(**position, values=_curve_values(report.score))


def _curve_values(score: Score) -> dict[str, float]:
    if score.estimate:
        return {"estimated_return": score.mean_return} | score.estimate.model_dump()
    values = {
        "eval_return": score.mean_return,
        "eval_return_std": score.std_return,
        "eval_length": score.mean_length,
    }
    if score.success_rate is not None:
        values["eval_success_rate"] = score.success_rate
    return values | {INFO_PREFIX + key: value for key, value in score.info.items()}
