"""Which agent, with which settings, suits a task."""

from typing import Any, NamedTuple

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.sections import DataSpec

_GAMMA_RANGE = (0.95, 0.995)
_HORIZONS_PER_EPISODE = 5


class Task(NamedTuple):
    environment: EnvironmentSpec  # its spaces and masks; the rewards are not measured yet
    episode_steps: int | None  # in decisions; None if no episode was seen to end
    has_time_limit: bool  # if not, `episode_steps` is the longest of a few random episodes
    budget: int  # environment steps, or updates offline; an estimate if `stop` counts neither
    data: DataSpec


class Pick(NamedTuple):
    """`settings` is part of a spec, as a user would write it, and gives way to the user's own.

    It may hold anything in `agent` and `replay`, and elsewhere the fields with a derived default.
    """

    settings: dict[str, Any]
    reason: str  # completes "Picked sac, since ..."


def pick(task: Task) -> Pick:
    agent, reason = _agent(task)
    if agent["type"] != "bc":  # cloning does not discount
        agent["gamma"] = _gamma(task.episode_steps)
    return Pick({"agent": agent}, reason)


def _agent(task: Task) -> tuple[dict[str, Any], str]:
    actions, data = task.environment.actions, task.data
    has_images = any(leaf.kind == "image" for leaf in task.environment.observations)
    if data.examples:
        return {"type": "rce"}, "the task is given by examples of success"
    if data.offline and actions.kind == "continuous":
        return {"type": "cql"}, "it keeps to the continuous actions that the dataset supports"
    if data.offline:
        return {"type": "bc"}, "copying is the safe way to learn choices from a dataset"
    if not actions.amounts:
        agent = {"type": "dqn", "double": True, "dueling": True, "n_step": 3}
        return agent, "the actions are choices"
    if actions.choices:
        return {"type": "sac"}, "the actions mix choices with amounts"
    if has_images:
        return {"type": "drq"}, "the actions are continuous and the observations are images"
    return {"type": "sac"}, "the actions are continuous"


def _gamma(episode_steps: int | None) -> float:
    """Looks about a fifth of an episode ahead."""
    lowest, highest = _GAMMA_RANGE
    if episode_steps is None:
        return highest
    return round(min(max(1 - _HORIZONS_PER_EPISODE / episode_steps, lowest), highest), 4)
