"""Applies the workers' reports and counters to the record and its history."""

from replayforge.api_schema.reasons import Reason
from replayforge.protocol.messages import (
    DeviceChosen,
    EventReport,
    Exited,
    Failed,
    FinalScoreReport,
    MetricsReport,
    Probed,
    Report,
    ScoreReport,
)
from replayforge.service.lifecycle import scores
from replayforge.service.lifecycle.plan import Plan
from replayforge.service.lifecycle.records import WorkerRecord

_COUNTERS = {"env_steps", "updates", "seconds", "episodes", "replay_size"}


def apply(plan: Plan) -> None:
    record, run = plan.record, plan.observed.run
    workers = {worker.name: worker for worker in record.workers}
    for cursor, report in plan.observed.reports:
        record.reports_cursor = cursor
        _apply_report(plan, report, workers)
    if run:
        if run.env_steps < record.progress.env_steps:
            message = (
                f"The run goes back from step {record.progress.env_steps} to the last whole "
                f"checkpoint, at step {run.env_steps} and update {run.updates}."
            )
            plan.add_event("info", Reason.ROLLED_BACK, message)
        record.progress = record.progress.model_copy(update=run.model_dump(include=_COUNTERS))
        for worker in record.workers:
            worker.waiting_for = run.waiting.get(worker.name) if plan.is_alive(worker) else None


def fall_back_on_cpu(plan: Plan, why: str) -> None:
    """Frees the run's GPUs. Replicas that chose differently fail, and restart on the CPU."""
    plan.record.gpus, plan.record.why_no_gpu = [], why
    plan.add_event("warning", Reason.GPU_UNUSED, f"The learner trains on the CPU. {why}")


def _apply_report(plan: Plan, report: Report, workers: dict[str, WorkerRecord]) -> None:
    record = plan.record
    match report:
        # A stopping run ignores the probe's spec, since a resume may have set a newer one.
        case Probed() if not record.requested_action and not record.teardown:
            record.spec, record.environment = report.spec, report.environment
            record.memory, record.is_probed = report.memory, True
        case DeviceChosen():
            if report.device.message and not record.why_no_gpu:
                fall_back_on_cpu(plan, report.device.message)
            record.device = report.device.model_copy(update={"message": record.why_no_gpu})
        case MetricsReport():
            plan.history.measurements.append(report.point)
            record.measurements |= report.point.values
        case ScoreReport():
            scores.apply_score(plan, report)
        case FinalScoreReport():
            scores.apply_final_score(plan, report)
        case EventReport():
            plan.add_event(report.level, Reason(report.reason), report.message)
        case Failed() | Exited():
            if (worker := workers.get(report.worker)) and worker.attempt == report.attempt:
                if isinstance(report, Failed):
                    worker.failure, worker.failed_at = report, plan.observed.time
                else:
                    worker.exit_message = report.message
