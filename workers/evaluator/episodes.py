"""The episode loop of the evaluator, `play` and `dataset record`, and the scores of episodes."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from replayforge.policy.acting_state import ActingState
from replayforge.policy.graph import ActingGraph, PolicyOutput
from replayforge.protocol.messages import Score
from replayforge.workers.envs.checked import CheckedEnv, TimeStep

ActionSelector = Callable[[PolicyOutput, TimeStep], Any]  # returns an argument for `env.step`


def play_episode(
    env: CheckedEnv,
    graph: ActingGraph,
    seed: int,
    max_steps: int | None,
    select_action: ActionSelector | None = None,
) -> Iterator[TimeStep]:
    """Yields the first time step and each later one, before the environment moves on."""
    acting, decode = (
        ActingState(env.description, 1, graph.state_size),
        env.description.actions.decode,
    )
    time_step = env.reset(seed)
    acting.reset(0, time_step.observation, time_step.mask)
    yield time_step
    while not time_step.ended and env.episode_steps != max_steps:
        output = acting.run(graph)
        acting.state = output.state
        action = select_action(output, time_step) if select_action else decode(output.action)[0]
        time_step = env.step(action)
        acting.observe(0, time_step.observation, time_step.mask, time_step.reward)
        yield time_step


class Outcome(NamedTuple):
    """How one episode went."""

    total_reward: float
    length: int
    success: bool | None

    @classmethod
    def of(cls, env: CheckedEnv, last_step: TimeStep) -> Self:
        return cls(env.episode_return, env.episode_steps, last_step.success)


def summarise(outcomes: list[Outcome]) -> Score:
    returns, lengths, successes = zip(*outcomes, strict=True)
    reports_success = any(success is not None for success in successes)
    return Score(
        mean_return=float(np.mean(returns)),
        std_return=float(np.std(returns)),
        mean_length=float(np.mean(lengths)),
        success_rate=sum(map(bool, successes)) / len(outcomes) if reports_success else None,
        episodes=len(outcomes),
    )
