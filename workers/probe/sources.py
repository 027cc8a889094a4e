"""What the probe asks of a run's source of steps: a Python environment, or declared spaces."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import psutil
from gymnasium import Space

from replayforge.api_schema.agents import AGENT_TYPES, auto
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.probe.replay_memory import StepSample
from replayforge.workers.runtime.errors import EnvironmentMismatch


class Checked(NamedTuple):
    spec: ExperimentSpec  # with the defaults that depend on the environment
    environment: EnvironmentSpec
    sample: StepSample
    env_bytes: int = 0  # the memory of a process's first environment
    extra_envs_bytes: int = 0  # of an actor's others


class StepSource(Protocol):
    def spaces(self) -> tuple[Space, Space]:
        """Those of observations and of actions."""

    def survey(self, spec: ExperimentSpec) -> auto.Task:
        """What the choice of an agent needs to know of the environment."""

    def check(
        self, spec: ExperimentSpec, seed: Callable[[int], int], resumed: EnvironmentSpec | None
    ) -> Checked:
        """`resumed` is what the probe found at the run's first start."""

    def close(self) -> None: ...


def check_action_kind(spec: ExperimentSpec, environment: EnvironmentSpec, space: Space) -> None:
    if (kind := environment.actions.kind) not in spec.agent.action_kinds:
        others = [name for name, options in AGENT_TYPES.items() if kind in options.action_kinds]
        raise EnvironmentMismatch(
            f"{spec.agent.type} needs {' or '.join(spec.agent.action_kinds)} actions, but "
            f"{spec.env.label} has {kind} actions, {space}; agents that fit: {', '.join(others)}"
        )


def check_agent_options(spec: ExperimentSpec, environment: EnvironmentSpec) -> None:
    try:
        spec.agent.check_environment(environment)
    except ValueError as error:
        raise EnvironmentMismatch(str(error)) from error


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss
