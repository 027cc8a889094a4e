"""Plays the best policy, the last one and two baselines on the same episodes, at a bounded cost."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from replayforge.analysis import paired
from replayforge.api_schema.status import Position
from replayforge.policy.graph import PolicyOutput
from replayforge.protocol.messages import Comparison, FinalScoreReport, Played
from replayforge.workers.envs.checked import TimeStep
from replayforge.workers.evaluator import constants
from replayforge.workers.evaluator.behaviours import ActionSelector, Behaviour, at_random
from replayforge.workers.evaluator.episodes import EpisodeRunner, Outcome, summarise
from replayforge.workers.runtime.errors import EnvironmentFault

log = logging.getLogger(__name__)

# Each stage after the two policies may take the longest of these three.
_MIN_SECONDS = 5.0
_SHARE_OF_RUN = 0.02
_SHARE_OF_BEST = 1.25  # of the time that the best policy's episodes took

_MIN_EXTRA_STEPS = 1000  # for settling a close result; a long run gets a quarter of its own steps
_SETTLED_EPISODES = range(4, 30)  # fewer say little about noise, and more are not added
_SCREENING_SHARE = 5  # constant actions are first tried on one episode in this many
_DEVIATIONS = (0.05, 0.15, 0.3) * 20  # one episode for each
_MAX_ACTIONS_KEPT = 10_000


@dataclass(frozen=True)
class SavedPolicy:
    position: Position
    behaviour: Callable[[ActionSelector | None], Behaviour]


@dataclass
class _Player:
    behaviour: Behaviour
    position: Position | None = None
    action: np.ndarray | None = None  # a constant's
    outcomes: list[Outcome] = field(default_factory=list)


class _OutOfTime(Exception):
    pass


class Comparer:
    """`seed_of` gives each episode's seed. `clock` gives seconds."""

    def __init__(
        self,
        runner: EpisodeRunner,
        seed_of: Callable[[int], int],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._runner = replace(runner, before_step=self._before_step)
        self._check_interrupted, self._seed_of, self._clock = runner.before_step, seed_of, clock
        self._evaluation, self._actions = runner.evaluation, runner.env.description.actions
        self._taken: list[np.ndarray] = []  # by the best policy
        self._steps, self._deadline = 0, np.inf

    def compare(
        self, best_policy: SavedPolicy, last_policy: SavedPolicy | None
    ) -> FinalScoreReport:
        """Only a fault in the best policy's own episodes fails the run."""
        episodes, began = self._evaluation.episodes, self._clock()
        run = (last_policy or best_policy).position
        best = last = _Player(best_policy.behaviour(self._keep_action), best_policy.position)
        self._play(best, episodes)
        score, took = summarise(best.outcomes), self._clock() - began
        seconds = max(_MIN_SECONDS, _SHARE_OF_RUN * run.seconds, _SHARE_OF_BEST * took)
        if last_policy and _counts(last_policy) != _counts(best_policy):
            last = _Player(last_policy.behaviour(None), last_policy.position)
            with self._stage("the last policy", np.inf):
                self._play(last, episodes)
        random = _Player(at_random(self._actions))
        with self._stage("random play", seconds):
            self._play(random, episodes)
        constant = self._best_constant(seconds)
        extra_steps = max(_MIN_EXTRA_STEPS, run.env_steps // 4)
        with self._stage("further episodes", seconds):
            self._settle(best, last, [random, constant], extra_steps)
        comparison = Comparison(
            best=self._played(best),
            last=self._played(last) if last_policy and last.outcomes else None,
            random=self._played(random) if random.outcomes else None,
            constant=self._played(constant) if constant.outcomes else None,
            constant_is_unbeaten=self._is_unbeaten(constant, best, random, seconds, extra_steps),
        )
        return FinalScoreReport(position=best_policy.position, score=score, comparison=comparison)

    def _best_constant(self, seconds: float) -> _Player:
        """The best policy's usual action plays every episode, and so does its best rival."""
        episodes = self._evaluation.episodes
        usual = self._constant(constants.usual_action(self._actions, self._taken))
        others = [x for x in constants.candidates(self._actions) if (x != usual.action).any()]
        with self._stage("the policy's usual action", seconds):
            self._play(usual, episodes)
        leader = usual
        with self._stage("other constant actions", seconds):
            for rival in map(self._constant, others):
                self._play(rival, episodes // _SCREENING_SHARE or 1)
                leader = self._better(leader, rival)
        if leader is not usual:
            with self._stage("the best constant action", seconds):
                self._play(leader, episodes)
        return self._better(usual, leader)

    def _settle(self, best: _Player, last: _Player, baselines: list[_Player], steps: int) -> None:
        """Adds episodes for all, while the noise leaves a lead over a baseline in doubt."""
        limit, players = self._steps + steps, [*baselines, last, best]
        episodes = len(best.outcomes)
        if any(len(player.outcomes) < episodes for player in players):
            return
        cost = sum(outcome.length for player in players for outcome in player.outcomes) / episodes
        try:
            while episodes < _SETTLED_EPISODES.stop and self._steps + cost <= limit:
                leads = [lead for other in baselines if (lead := self._lead(best, other))]
                is_early = episodes < _SETTLED_EPISODES.start
                if all(lead.is_settled and not (is_early and lead.mean) for lead in leads):
                    return
                for player in players:
                    self._play(player, episodes + 1)
                episodes += 1
        finally:
            for player in players:
                del player.outcomes[episodes:]

    def _is_unbeaten(
        self, constant: _Player, best: _Player, random: _Player, seconds: float, steps: int
    ) -> bool:
        """Looks for any episode that goes better with other actions, which shows room to learn."""
        sign, values = self._evaluation.sign, self._values(constant)

        def beats(ours: paired.Values, theirs: paired.Values) -> bool:
            return max(paired.gains(ours, theirs, sign), default=0) > 0

        over_random = self._lead(best, random)
        if not (values and over_random and over_random.is_clear):
            return False
        if any(beats(self._values(other), values) for other in (best, random)):
            return False
        assert constant.action is not None
        limit = self._steps + steps
        with self._stage("deviations from the constant action", seconds):
            for attempt, chance in enumerate(_DEVIATIONS):
                episode = attempt % len(values)
                behaviour = constants.deviating(self._actions, constant.action, chance, attempt)
                outcome = self._runner.play(behaviour, self._seed_of(episode))
                if beats([outcome.measure(self._evaluation.metric)], values[episode:]):
                    return False
                if self._steps > limit:
                    break
            return True
        return False

    @contextmanager
    def _stage(self, name: str, seconds: float) -> Iterator[None]:
        """Keeps the episodes that ended before time ran out or the environment failed."""
        self._deadline = self._clock() + seconds
        try:
            yield
        except _OutOfTime:
            log.info("%s: stopped after %.3g s", name, seconds)
        except EnvironmentFault as fault:
            log.warning("%s: %s", name, fault)

    def _before_step(self) -> None:
        self._check_interrupted()
        self._steps += 1
        if self._clock() > self._deadline:
            raise _OutOfTime

    def _keep_action(self, output: PolicyOutput, _: TimeStep) -> Any:
        if len(self._taken) < _MAX_ACTIONS_KEPT:
            self._taken.append(output.action.copy())
        return self._actions.decode(output.action)[0]

    def _constant(self, action: np.ndarray) -> _Player:
        return _Player(constants.always(self._actions, action), action=action)

    def _play(self, player: _Player, episodes: int) -> None:
        for episode in range(len(player.outcomes), episodes):
            player.outcomes.append(self._runner.play(player.behaviour, self._seed_of(episode)))

    def _better(self, holder: _Player, rival: _Player) -> _Player:
        lead = self._lead(rival, holder)
        is_better = lead.mean > 0 if lead else any(x is not None for x in self._values(rival))
        return rival if is_better else holder

    def _lead(self, ours: _Player, theirs: _Player) -> paired.Lead | None:
        return paired.lead(self._values(ours), self._values(theirs), self._evaluation.sign)

    def _values(self, player: _Player) -> list[float | None]:
        return [outcome.measure(self._evaluation.metric) for outcome in player.outcomes]

    def _played(self, player: _Player) -> Played:
        score, values = summarise(player.outcomes), self._values(player)
        played = Played(score=score, values=values, position=player.position)
        if player.action is not None:
            played.action = self._actions.to_json(
                constants.env_action(self._actions, player.action)
            )
        return played


def _counts(policy: SavedPolicy) -> tuple[int, int]:
    return policy.position.env_steps, policy.position.updates
