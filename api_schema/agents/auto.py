"""Which agent, with which settings, suits a task. `make benchmark-first-try` measures them."""

import math
from typing import Any, NamedTuple

from replayforge.api_schema.agents import coupled
from replayforge.api_schema.agents.support import unsupported_by
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.sections import DataSpec

Settings = dict[str, Any]

_GAMMA_RANGE = (0.9, 0.99)
_COUPLED_CHOICES = range(3, coupled.MAX_CHOICES + 1)
_CAPACITY_RANGE = (100_000, 1_000_000)
_MAX_REPLAY_NUMBERS = 2**25  # in the observations of a replay larger than the smallest
# Tasks are sized by their observed numbers, options and amounts. A long run counts as large.
_SMALL_TASK_NUMBERS, _SMALL_NETWORK_NUMBERS, _MEDIUM_TASK_NUMBERS = 12, 16, 64
_LONG_RUN_STEPS = 200_000
_SIMBA_WARMUP_STEPS = 4000  # after fewer, a body often settles on a poor gait
_MIN_UPDATES = 15_000  # a short run of `sac` trains on each step more often


class Task(NamedTuple):
    environment: EnvironmentSpec  # its spaces and masks; the rewards are not measured yet
    episode_steps: int | None  # in decisions; None if no episode was seen to end
    has_time_limit: bool  # if not, `episode_steps` is the longest of a few random episodes
    budget: int  # environment steps, or updates offline; an estimate if `stop` counts neither
    data: DataSpec
    ends_early: bool = False  # random play ends an episode early; measured for amounts alone
    is_recurrent: bool = False
    devices: int = 1  # which share each batch
    allows_hindsight: bool = False
    has_own_layers: bool = False  # the user, or the source of the weights, chose the hidden layers
    max_warmup_steps: int | None = None  # None if the run's length is unknown
    has_rewards: bool = True  # the offline dataset has both rewards and terminations

    @property
    def numbers(self) -> int:
        observed = sum(leaf.size for leaf in self.environment.observations)
        return observed + self.environment.actions.size

    def is_within(self, numbers: int) -> bool:
        """Whether its observations and actions are at most this large, and its run is short."""
        return self.numbers <= numbers and self.budget <= _LONG_RUN_STEPS


class Pick(NamedTuple):
    """`settings` is part of a spec, as a user would write it, and gives way to the user's own.

    It may hold anything in `agent` and `replay`, and elsewhere the fields with a derived default.
    """

    settings: Settings
    reason: str  # completes "Picked sac, since ..."


def pick(task: Task) -> Pick:
    actions, data = task.environment.actions, task.data
    has_images = any(leaf.kind == "image" for leaf in task.environment.observations)
    if data.examples:
        settings = _plain("sqil" if actions.kind == "discrete" else "rce")
        reason = "the task is given by examples of success"
    elif data.offline and not task.has_rewards:
        return Pick(
            _plain("bc"), "the dataset lacks rewards or terminations, and can only be copied"
        )
    elif data.offline:
        settings, reason = _iql(task, has_images), "it learns from the better of the logged actions"
    elif has_images and actions.amounts:
        settings, reason = _plain("drq"), "the actions have amounts, and it sees images"
    elif has_images:
        settings, reason = _plain("rainbow"), "the actions are choices, and it sees images"
    elif _suits_simba_v2(task):
        is_long = task.numbers <= _SMALL_TASK_NUMBERS
        cause = "the run is long" if is_long else f"the task has {task.numbers} inputs and outputs"
        settings, reason = _simba_v2(task), f"the actions are amounts, and {cause}"
    elif actions.amounts:
        settings = _sac(task)
        reason = f"the actions {'mix choices with' if actions.choices else 'are'} amounts"
    elif len(actions.choices) in _COUPLED_CHOICES and not task.is_recurrent:
        settings, reason = _plain("coupled_dqn"), "several choices may depend on each other"
    else:
        settings, reason = _dqn(task), "the actions are choices"
    agent = settings["agent"] | {"gamma": _gamma(task)}
    replay = ({} if data.offline else _capacity(task)) | settings.get("replay", {})
    if task.allows_hindsight and "hindsight" not in unsupported_by(agent["type"]):
        replay["hindsight"] = {}
    return Pick(settings | {"agent": agent, "replay": replay}, reason)


def _plain(agent_type: str) -> Settings:
    return {"agent": {"type": agent_type}}


def _dqn(task: Task) -> Settings:
    agent: Settings = {"type": "dqn", "double": True, "dueling": True}
    if len(task.environment.actions.choices) == 1:
        return {"agent": agent | {"n_step": 3, "learning_rate": 1e-3}}
    # Most steps explore in some choice, which would spoil an n-step return. Each choice has a
    # small part in the reward, so it takes a large batch to see.
    if task.is_recurrent:
        return {"agent": agent}
    batch_size = _batch_size(task, 256)
    agent |= {"batch_size": batch_size, "network": {"hidden": [128, 128]}}
    return {"agent": agent, "replay": {"samples_per_insert": batch_size // 8}}


def _sac(task: Task) -> Settings:
    actions = task.environment.actions
    agent: Settings = {"type": "sac", "temperature": 0.2}
    if actions.choices:
        agent["choice_entropy_share"] = 0.4
    if task.is_recurrent or not task.is_within(_SMALL_NETWORK_NUMBERS):
        return {"agent": agent}
    batch_size = _batch_size(task, 128)
    steps_per_update = 2 if task.budget >= 2 * _MIN_UPDATES else 1
    agent |= {"tau": 0.02, "batch_size": batch_size}
    agent["network"] = {"hidden": [128, 128]}
    if actions.choices:  # a change of option is a sharp edge, which smoothing blurs
        agent |= {"learning_rate": 4e-3, "l2": 0.0, "weight_decay": 0.1}
        agent["network"]["activation"] = "relu"
        agent["target_entropy"] = -1.0 * actions.amounts
    else:  # the best amount often lies on a bound, from which entropy keeps the policy
        agent["target_entropy"] = -2.0 * actions.amounts
        agent |= {"learning_rate": 3e-3, "n_step": 2}
    return {"agent": agent, "replay": {"samples_per_insert": batch_size // steps_per_update}}


def _iql(task: Task, has_images: bool) -> Settings:
    """A rule's sharp thresholds take a small network at a high rate, or else far more updates."""
    agent: Settings = {"type": "iql"}
    is_custom = has_images or task.is_recurrent or task.has_own_layers
    if not is_custom and task.is_within(_SMALL_NETWORK_NUMBERS):
        agent |= {"learning_rate": 4e-3, "network": {"hidden": [128, 128]}}
    return {"agent": agent}


def _suits_simba_v2(task: Task) -> bool:
    """Its body has blocks of one width, so layers that were chosen for another would not fit."""
    needs_sac = task.environment.actions.choices or task.is_recurrent or task.has_own_layers
    return not (needs_sac or task.is_within(_SMALL_TASK_NUMBERS))


def _simba_v2(task: Task) -> Settings:
    agent: Settings = {"type": "simba_v2"}
    most = task.max_warmup_steps
    replay = {"warmup_steps": min(_SIMBA_WARMUP_STEPS, most)} if most else {}
    if not task.is_within(_MEDIUM_TASK_NUMBERS):
        return {"agent": agent, "replay": replay}
    agent |= {"learning_rate": 2e-3, "tau": 0.02, "distribution": {"atoms": 51}}
    agent["network"] = {"hidden": [64]}
    if task.ends_early:  # a fall is then traced back to its cause sooner
        agent["n_step"] = 3
    # Episodes that run side by side start seldom, so a better policy would wait for its turn.
    return {"agent": agent, "replay": replay, "actors": {"envs": 1}}


def _batch_size(task: Task, wanted: int) -> int:
    return math.ceil(wanted / task.devices) * task.devices


def _gamma(task: Task) -> float:
    """Looks one episode ahead, since an episode's whole return is what counts.

    Without a time limit, good play may last far longer than the random play that was measured.
    """
    lowest, highest = _GAMMA_RANGE
    if not (task.episode_steps and task.has_time_limit):
        return highest
    return round(min(max(1 - 1 / task.episode_steps, lowest), highest), 3)


def _capacity(task: Task) -> Settings:
    """Keeps the whole run, if its observations are small."""
    numbers = sum(leaf.size for leaf in task.environment.observations)
    smallest, largest = _CAPACITY_RANGE
    capacity = min(task.budget, largest, _MAX_REPLAY_NUMBERS // numbers)
    return {"capacity": capacity} if capacity > smallest else {}
