"""Refuses initial weights whose outputs would mean other actions than those that they learnt."""

from collections.abc import Iterator

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.probe.agent_choice import source_policy
from replayforge.workers.runtime.errors import CheckpointMismatch

_TOLERANCE = 0.02  # of an action's range


def check_action_range(spec: ExperimentSpec, ours: EnvironmentSpec, artifacts_url: str) -> None:
    """A run on logs alone takes its bounds from them, and a simulator's are often wider."""
    source, theirs = source_policy(spec, artifacts_url)
    if not (source and theirs and (source.has_only_logs or spec.has_only_logs)):
        return
    for (low, high), (was_low, was_high) in zip(_bounds(ours), _bounds(theirs), strict=False):
        if max(abs(low - was_low), abs(high - was_high)) > _TOLERANCE * (high - low):
            raise CheckpointMismatch(
                f"the initial weights learnt an action from {was_low:g} to {was_high:g}, which "
                f"here goes from {low:g} to {high:g}, so they would act differently. Give both "
                "runs the same env, or declare env.action_space in the one that has only logs"
            )


def _bounds(environment: EnvironmentSpec) -> Iterator[tuple[float, float]]:
    for array in environment.actions.arrays.values():
        yield from zip(array.low, array.high, strict=True)
