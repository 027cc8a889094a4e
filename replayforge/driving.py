"""Trains an experiment that has `env.external` from a loop on this machine."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from replayforge.api_schema.base import MAX_COUNT
from replayforge.api_schema.environment import MASK_NAMES
from replayforge.client import ApiError, Client, Document


class RunOver(Exception):
    """The experiment has ended, and takes no more steps."""


class Episode:
    """One episode of a loop of your own. It numbers the steps, and retries a call that fails."""

    def __init__(self, client: Client, experiment: str, *, evaluation: bool = False) -> None:
        self.id, self.evaluation, self.step = uuid.uuid4().hex, evaluation, 0
        self._client, self._experiment = client, experiment

    def act(
        self,
        observation: Any,
        reward: float = 0.0,
        terminated: bool = False,
        truncated: bool = False,
        *,
        action_mask: Any = None,
        info: Mapping[str, Any] | None = None,
    ) -> Any:
        """The next action, as JSON has it, or None once the episode is over. Raises `RunOver`.

        `reward` is for the previous action. Call it with an episode's last observation too.
        """
        step = _step(self, observation, reward, terminated, truncated, action_mask, info or {})
        return _actions(self._client, self._experiment, [self], [step])[0]


def drive(client: Client, experiment: str, envs: Any) -> None:
    """Steps one environment, or a list of them in batches, until the run is over.

    An environment needs only Gymnasium's `reset` and `step`. Evaluation episodes are played as
    often, and as many, as the spec's `evaluation` says.
    """
    found = client.get(experiment)
    if not found["spec"]["env"]["external"]:
        raise ValueError(f"experiment {experiment} takes no steps, as env.external is not set")
    driver = _Driver(client, found["id"], list(envs) if isinstance(envs, Sequence) else [envs])
    try:
        while True:
            driver.step_all()
    except RunOver:
        return


class _Driver:
    def __init__(self, client: Client, experiment: str, envs: list[Any]) -> None:
        self._client, self._experiment, self._envs = client, experiment, envs
        self._evaluation: Document = {}
        self._labels: dict[str, list[str]] = {}
        self._steps = self._point = self._owed_evaluations = 0
        begun = [self._begin(env) for env in envs]
        self._episodes, self._pending = [x for x, _ in begun], [x for _, x in begun]

    def step_all(self) -> None:
        actions = _actions(self._client, self._experiment, self._episodes, self._pending)
        if not self._evaluation:  # its defaults are known once the run has answered
            self._read_evaluation()
        for index, (env, action) in enumerate(zip(self._envs, actions, strict=True)):
            if action is None:
                self._episodes[index], self._pending[index] = self._begin(env)
                continue
            episode = self._episodes[index]
            labels = self._labels if hasattr(env, "action_space") else {}
            observation, reward, terminated, truncated, info = env.step(_for_env(action, labels))
            mask, measured = _mask_of(env, info), self._wanted(info) if episode.evaluation else {}
            step = _step(episode, observation, reward, terminated, truncated, mask, measured)
            self._pending[index] = step
            self._steps += not episode.evaluation
        # The service saves a policy at each evaluation point, before it answers the next steps.
        answered = self._steps - 2 * len(self._envs)
        if (point := answered // self._evaluation["period"]) > self._point:
            self._point, self._owed_evaluations = point, self._evaluation["episodes"]

    def _read_evaluation(self) -> None:
        found = self._client.get(self._experiment)
        spec, self._labels = found["spec"], found["environment"].get("action_labels", {})
        evaluation, ratio = spec["evaluation"], spec["replay"]["samples_per_insert"]
        batch = spec["agent"]["batch_size"] * spec["replay"]["sequence_length"]
        steps_per_update = batch / ratio if ratio else 1
        period = (
            evaluation["every_env_steps"] or (evaluation["every_updates"] or 0) * steps_per_update
        )
        self._evaluation = evaluation | {"period": period or MAX_COUNT}

    def _begin(self, env: Any) -> tuple[Episode, Document]:
        episode = Episode(self._client, self._experiment, evaluation=self._owed_evaluations > 0)
        self._owed_evaluations -= episode.evaluation
        observation, info = env.reset()
        return episode, _step(episode, observation, 0.0, False, False, _mask_of(env, info), {})

    def _wanted(self, info: Mapping[str, Any]) -> Document:
        """Only what is measured, since the rest may be large, or not fit JSON."""
        keys = [*self._evaluation["info"], "is_success", "success"]
        keys += [key.partition(".")[0] for key in keys]
        return {key: info[key] for key in keys if key in info}


def _step(
    episode: Episode,
    observation: Any,
    reward: float,
    terminated: bool,
    truncated: bool,
    action_mask: Any,
    info: Mapping[str, Any],
) -> Document:
    step = {"episode": episode.id, "step": episode.step, "observation": observation}
    step["reward"] = float(reward)
    if terminated or truncated:
        step |= {"terminated": bool(terminated), "truncated": bool(truncated)}
    if episode.evaluation:
        step |= {"evaluation": True, "info": info}
    return step if action_mask is None else step | {"action_mask": action_mask}


def _actions(
    client: Client, experiment: str, episodes: list[Episode], steps: list[Document]
) -> list[Any]:
    """An episode that the service has lost, as in a suspend, is over: it gets None."""
    actions: list[Any] = [None] * len(steps)
    places = list(range(len(steps)))
    while places:
        try:
            replies = client.steps(experiment, [steps[place] for place in places])
        except ApiError as error:
            if error.status == 409:
                raise RunOver(error.detail) from None
            index, _, field = (error.errors[0]["field"] if error.errors else "").partition(".")
            if field != "episode":
                raise
            del places[int(index)]
            continue
        for place, reply in zip(places, replies, strict=True):
            actions[place] = reply["action"]
            episodes[place].step += 1
        break
    return actions


def _mask_of(env: Any, info: Mapping[str, Any]) -> Any:
    for name in MASK_NAMES:
        if name in info:
            return info[name]
    method = getattr(env, "action_masks", None) or getattr(
        getattr(env, "unwrapped", None), "action_masks", None
    )
    return method() if callable(method) else None


def _for_env(action: Any, labels: Mapping[str, list[str]], name: str = "action") -> Any:
    """As Gymnasium has it: arrays for lists, and an index for each of `labels`."""
    if isinstance(action, dict):
        return {key: _for_env(part, labels, f"{name}.{key}") for key, part in action.items()}
    if name in labels:
        return labels[name].index(action)
    return np.array(action) if isinstance(action, list) else action
