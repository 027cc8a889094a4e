"""The series of each experiment that holds workers."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from replayforge.api_schema.status import Role
from replayforge.service.lifecycle.records import Record

PREFIX = "replayforge_experiment_"
# Steps, updates and episodes are gauges: they fall when a run goes back to a checkpoint, and
# Prometheus would take a counter's fall for a restart from zero.
GAUGES = {  # each gauge's labels besides `experiment`, and its help text
    "info": (["name", "agent"], "Always 1."),
    "state": (["state", "reason"], "Always 1. The reason is empty while all goes well."),
    "env_steps": ([], "Environment steps collected."),
    "updates": ([], "Gradient updates made."),
    "episodes": ([], "Training episodes ended."),
    "running_seconds": ([], "Running time, without start-up or pauses."),
    "return": (["source"], "Mean return: in training, at the last evaluation, and at the best."),
    "measure": (["key", "source"], "A key of evaluation.info: the latest mean, and the best's."),
    "loss": (["term"], "Each term of the loss, by its curve's name."),
    "gradient_norm": (["network"], "The gradient's norm before clipping."),
    "value": ([], "The mean estimate for the actions in a batch, in the environment's reward."),
    "entropy": ([], "The entropy of a stochastic policy, in nats."),
    "epsilon": ([], "The chance of a random action, as a mean over the environments."),
    "replay_steps": ([], "Environment steps held in replay."),
    "replay_capacity_steps": ([], "The replay buffer's capacity. Absent offline."),
    "samples_per_insert": ([], "Trained steps per collected step, since the warm-up."),
    "target_samples_per_insert": ([], "The spec's replay.samples_per_insert, if set."),
    "priority": (["statistic"], "The least, mean and largest new priority in a batch."),
    "policy_lag_updates": ([], "Updates by which the actors' policy lags behind the learner's."),
    "policy_age_seconds": ([], "The age of the actors' weights when their steps arrive."),
    "wait_ratio": (["waiter", "awaited"], "The share of its time that one side waits for another."),
    "outside_update_ratio": ([], "The share of the learner's time in which no update runs."),
}
_SERIES_OF_CURVES = {
    "train_return": ("return", "training"),
    "value": ("value",),
    "entropy": ("entropy",),
    "epsilon": ("epsilon",),
    "samples_per_insert": ("samples_per_insert",),
    "priority_min": ("priority", "min"),
    "priority": ("priority", "mean"),
    "priority_max": ("priority", "max"),
    "policy_lag": ("policy_lag_updates",),
    "policy_age_seconds": ("policy_age_seconds",),
    "waiting_for_actors_share": ("wait_ratio", "learner", "actor"),
    "waiting_for_evaluator_share": ("wait_ratio", "learner", "evaluator"),
    "waiting_for_learner_share": ("wait_ratio", "actor", "learner"),
    "outside_update_share": ("outside_update_ratio",),
}

Series = tuple[str, ...]  # a gauge's name, and the values of its labels


def experiment_metrics(records: Sequence[Record]) -> Iterator[Metric]:
    gauges = {
        name: GaugeMetricFamily(PREFIX + name, meaning, labels=["experiment", *labels])
        for name, (labels, meaning) in GAUGES.items()
    }
    restarts = CounterMetricFamily(
        f"{PREFIX}worker_restarts",
        "Workers started again, since the run was last admitted.",
        labels=["experiment", "role"],
    )
    for record in records:
        for (name, *labels), value in (_of_record(record) | _of_curves(record)).items():
            if value is not None:
                gauges[name].add_metric([record.id, *labels], value)
        by_role: Counter[str] = Counter()
        for worker in record.workers:
            by_role[worker.role] += worker.restarts
        if record.retired_restarts:
            by_role[Role.ACTOR] += record.retired_restarts
        for role, count in by_role.items():
            restarts.add_metric([record.id, role], count)
    yield from (*gauges.values(), restarts)


def _of_record(record: Record) -> dict[Series, float | None]:
    spec, progress = record.spec, record.progress
    return {
        ("info", spec.name, spec.agent.type): 1,
        ("state", record.state, record.reason or ""): 1,
        ("env_steps",): progress.env_steps,
        ("updates",): progress.updates,
        ("episodes",): progress.episodes,
        ("running_seconds",): progress.seconds,
        ("return", "evaluation"): progress.eval_return,
        ("return", "best"): progress.best_eval_return,
        **{("measure", key, "evaluation"): x for key, x in progress.eval_info.items()},
        **{("measure", key, "best"): x for key, x in progress.best_eval_info.items()},
        ("replay_steps",): progress.replay_size,
        ("replay_capacity_steps",): None if spec.data.offline else spec.replay.capacity,
        ("target_samples_per_insert",): spec.replay.samples_per_insert,
    }


def _of_curves(record: Record) -> dict[Series, float | None]:
    """Exports only the curves that agents share, and losses, of which a spec has few."""
    found: dict[Series, float | None] = {}
    for curve, value in record.measurements.items():
        if curve in _SERIES_OF_CURVES:
            found[_SERIES_OF_CURVES[curve]] = value
        elif curve.endswith("loss"):
            found["loss", curve] = value
        elif curve.endswith("_gradient_norm"):
            found["gradient_norm", curve.removesuffix("_gradient_norm")] = value
    return found
