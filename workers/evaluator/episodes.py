"""The one loop that plays seeded episodes outside training, and the scores of episodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from replayforge.api_schema.sections.evaluation import INFO_PREFIX, EvaluationSpec
from replayforge.protocol.messages import Score
from replayforge.workers.envs.checked import CheckedEnv, TimeStep
from replayforge.workers.envs.info import InfoTally
from replayforge.workers.evaluator.behaviours import Behaviour


class Outcome(NamedTuple):
    """How one episode went."""

    total_reward: float
    length: int
    success: bool | None
    info: Mapping[str, float]  # by key of `evaluation.info`, where the episode gave a number
    unreadable: frozenset[str] = frozenset()  # keys that held NaN, text or the like on some step
    is_cut: bool = False  # by `evaluation.max_episode_steps`, before the environment ended it

    def measure(self, metric: str) -> float | None:
        """This episode's part in `evaluation.metric`."""
        if metric.startswith(INFO_PREFIX):
            return self.info.get(metric.removeprefix(INFO_PREFIX))
        return self.total_reward if metric == "return" else float(bool(self.success))


@dataclass(frozen=True)
class EpisodeRunner:
    env: CheckedEnv
    evaluation: EvaluationSpec
    before_step: Callable[[], None] = lambda: None  # may raise, to give up an episode

    def steps(self, behaviour: Behaviour, seed: int) -> Iterator[TimeStep]:
        """Yields the first time step and each later one, before the environment moves on."""
        env, act = self.env, behaviour(seed)
        yield (time_step := env.reset(seed))
        while not time_step.ended and env.episode_steps != self.evaluation.max_episode_steps:
            self.before_step()
            yield (time_step := env.step(act(time_step)))

    def play(self, behaviour: Behaviour, seed: int) -> Outcome:
        env, tally = self.env, InfoTally(self.evaluation.info)
        for time_step in islice(self.steps(behaviour, seed), 1, None):
            tally.add(time_step.info)
        return Outcome(
            total_reward=env.episode_return,
            length=env.episode_steps,
            success=time_step.success,
            info=tally.numbers(),
            unreadable=frozenset(tally.unreadable),
            is_cut=not time_step.ended,
        )


def summarise(outcomes: Sequence[Outcome]) -> Score:
    """Each number from `info` is a mean over the episodes that gave it."""
    returns, lengths, successes, infos, *_ = zip(*outcomes, strict=True)
    reports_success = any(success is not None for success in successes)
    keys = dict.fromkeys(key for info in infos for key in info)
    return Score(
        mean_return=float(np.mean(returns)),
        std_return=float(np.std(returns)),
        mean_length=float(np.mean(lengths)),
        success_rate=sum(map(bool, successes)) / len(outcomes) if reports_success else None,
        episodes=len(outcomes),
        info={key: float(np.mean([info[key] for info in infos if key in info])) for key in keys},
    )
