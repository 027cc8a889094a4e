"""Advice on an experiment's damaged or missing files, and the repairs that a resume makes."""

from typing import get_args

from replayforge.api_schema.status import State
from replayforge.protocol.artifacts import BEST_CHECKPOINT, Artifacts, PolicyChoice
from replayforge.protocol.messages import StopLimit
from replayforge.service.lifecycle.records import UNDER_WAY, Record


def was_written(record: Record, artifacts: Artifacts, choice: PolicyChoice) -> bool:
    """Whether the run has come far enough to have this policy."""
    is_scored = record.progress.best_eval_return is not None
    return is_scored or (choice == "latest" and bool(artifacts.checkpoints()))


def advice(record: Record, artifacts: Artifacts, choice: PolicyChoice) -> str:
    """How to get a lost policy back."""
    if record.state in UNDER_WAY:
        return "the run writes it again as it starts, and at its next evaluation"
    source = artifacts.best_checkpoint() if choice == "best" else artifacts.newest_checkpoint()
    if source is None:
        other: PolicyChoice = "latest" if choice == "best" else "best"
        has_other = artifacts.is_intact(artifacts.policy(other))
        alternative = f", or ask for the {other} policy" if has_other else ""
        return f"no whole checkpoint holds its weights, so restore it from a backup{alternative}"
    if record.state == State.CANCELLED:
        return (
            "a cancelled run cannot rebuild it, but a new one can start from its weights, with "
            f"initial_weights: {{experiment: '{record.id}', checkpoint: {choice}}}"
        )
    return f"`replayforge resume {record.id} --wait` rebuilds it from {source}"


def needs_rebuilding(artifacts: Artifacts) -> bool:
    """Whether a run that has succeeded lacks a policy, and has a checkpoint to start from."""
    policies = map(artifacts.policy, get_args(PolicyChoice))
    if all(map(artifacts.is_intact, policies)):
        return False
    return bool(artifacts.newest_checkpoint() or artifacts.best_checkpoint())


def limit_met(record: Record, artifacts: Artifacts) -> StopLimit | None:
    """The limit that a succeeded run met, or None if its newest whole checkpoint is earlier."""
    stop, origin = record.spec.stop, artifacts.resume_point()
    for limit in ("env_steps", "updates", "seconds"):
        if (bound := getattr(stop, limit)) and getattr(origin, limit) >= bound:
            return limit
    is_final = origin.updates >= record.progress.updates
    return "mean_return" if is_final and stop.mean_return is not None else None


def replace_lost_checkpoints(record: Record, artifacts: Artifacts) -> None:
    """If no checkpoint is whole, copies in the best one, so that the run does not start over."""
    had_one = record.state in (State.SUSPENDED, State.SUCCEEDED) or artifacts.checkpoints()
    if not had_one or artifacts.newest_checkpoint():
        return
    if best := artifacts.intact_manifest(BEST_CHECKPOINT):
        artifacts.write(artifacts.checkpoint(best.position), artifacts.read(BEST_CHECKPOINT))
