"""Refuses initial weights whose inputs or outputs would mean something else than they learnt."""

from collections.abc import Iterator

from replayforge.api_schema.actions.structure import dotted
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.envs.differences import describe_numbering
from replayforge.workers.probe.agent_choice import source_policy
from replayforge.workers.runtime.errors import CheckpointMismatch

_TOLERANCE = 0.02  # of an action's range


def check_source_spaces(
    spec: ExperimentSpec, ours: EnvironmentSpec, artifacts_url: str
) -> str | None:
    """A run with no Python environment has bounds, an order and labels of its own.

    Returns what had to be assumed, if anything.
    """
    source, theirs = source_policy(spec, artifacts_url)
    if not (source and theirs) or (source.env.source and spec.env.source):
        return None
    if difference := next(_differences(theirs, ours), None):
        raise CheckpointMismatch(
            f"the initial weights learnt {difference}, so they would act differently. Give both "
            "runs the same env, or declare its spaces in the one that has no Python environment"
        )
    return None if ours.labels else describe_numbering(theirs)


def _differences(before: EnvironmentSpec, now: EnvironmentSpec) -> Iterator[str]:
    for was, names in zip(_names(before), _names(now), strict=True):
        if was != names and sorted(was) == sorted(names):
            yield f"the order {', '.join(was)}, which here is {', '.join(names)}"
    labels = now.labels
    for name, was in before.labels.items():
        if labels.get(name, was) != was:
            yield f"{name} as {', '.join(was)}, which here is {', '.join(labels[name])}"
    for (was_low, was_high), (low, high) in zip(_bounds(before), _bounds(now), strict=False):
        if max(abs(low - was_low), abs(high - was_high)) > _TOLERANCE * (high - low):
            yield (
                f"an action from {was_low:g} to {was_high:g}, which here goes from {low:g} to "
                f"{high:g}"
            )


def _names(environment: EnvironmentSpec) -> tuple[list[str], list[str]]:
    """Those of the observation's parts, and of the action's."""
    keys = [".".join(map(str, leaf.path)) for leaf in environment.observations]
    actions = [dotted("action", path) for path in environment.actions.arrays]
    return environment.columns if keys == [""] else keys, actions


def _bounds(environment: EnvironmentSpec) -> Iterator[tuple[float, float]]:
    for array in environment.actions.arrays.values():
        yield from zip(array.low, array.high, strict=True)
