"""Scores policies on the episodes that outside callers mark as evaluations.

An episode plays the newest snapshot. So a score has as many episodes as callers began while its
snapshot was the newest, up to `evaluation.episodes`. Only a policy that may meet
`stop.mean_return` is played on, for twice that many.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from zipfile import BadZipFile

from replayforge.api_schema.reasons import Reason
from replayforge.policy.codec import InputError
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.artifacts import (
    BEST_CHECKPOINT,
    MANIFEST,
    SNAPSHOT_CHECKPOINT,
    Manifest,
    pack,
    unpack,
)
from replayforge.protocol.messages import RunState, Score
from replayforge.protocol.steps import Step
from replayforge.workers.envs.checked import TimeStep
from replayforge.workers.envs.info import InfoTally
from replayforge.workers.evaluator.behaviours import Act, by_policy, finite_greedy
from replayforge.workers.evaluator.best_policy import BestPolicy
from replayforge.workers.evaluator.episodes import Outcome, summarise
from replayforge.workers.evaluator.scorer import Files, graph_of, position_of
from replayforge.workers.external.server import OVERFLOW, StepServer, mask_of
from replayforge.workers.runtime.context import Context


@dataclass(eq=False)
class _Candidate:
    files: Files
    outcomes: list[Outcome] = field(default_factory=list)
    playing: int = 0

    @cached_property
    def graph(self) -> ActingGraph:
        return graph_of(self.files)

    @property
    def begun(self) -> int:
        return len(self.outcomes) + self.playing


@dataclass
class _Episode:
    act: Act
    counts_for: _Candidate | None
    tally: InfoTally
    total_reward: float = 0.0


class ExternalScorer:
    """A `Scorer`, and the `Responder` to evaluation episodes."""

    def __init__(self, context: Context, best: BestPolicy) -> None:
        self._context, self._best, self._evaluation = context, best, context.spec.evaluation
        self._server = StepServer(context, self, self._evaluation.max_episode_steps)
        self._newest: _Candidate | None = None
        self._unreported: list[_Candidate] = []  # oldest first
        self._episodes: dict[str, _Episode] = {}
        self._scored_at_step = position_of(best.files).env_steps if best.score else 0

    def take(self, snapshot: Files, state: RunState) -> None:
        self._best.offer_unscored(snapshot)
        self._newest = _Candidate(snapshot)
        self._unreported = [*(x for x in self._unreported if x.begun), self._newest]
        self._report_due()

    def rescore(self, rebuilt: Files) -> Score | None:
        """Callers' episodes cannot be played again, so the best checkpoint keeps the score."""
        manifest = self._context.artifacts.intact_manifest(BEST_CHECKPOINT)
        return manifest.score if manifest else None

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while call := self._server.next_call(seconds):
            if self._has_policy():
                self._server.answer(call)
            else:
                self._server.refuse(call, "busy", "the learner has yet to make a policy")
            if time.monotonic() > deadline:
                break
        self._report_due()

    def conclude(self, latest: Files | None) -> None:
        self._server.refuse_waiting("over")
        for candidate in [x for x in self._unreported if x.outcomes and not x.playing]:
            self._report(candidate)
        link, last_step = self._context.link, position_of(latest).env_steps if latest else 0
        if self._best.score is None:
            message = "No evaluation episode scored a policy, so the last is kept as the best."
            link.inform(Reason.NOT_EVALUATED, message)
        elif self._scored_at_step < last_step / 2:
            link.warn(
                Reason.NOT_EVALUATED,
                f"No policy after step {self._scored_at_step:,} was evaluated, so the last may be "
                "better than the best: try --checkpoint latest.",
            )

    def close(self) -> None:
        pass

    def act(self, steps: Sequence[Step]) -> list[Any]:
        return [self._act(step) for step in steps]

    def truncate(self, episode: str) -> None:
        """Its return is not known, so it does not count."""
        if (found := self._episodes.pop(episode, None)) and found.counts_for:
            found.counts_for.playing -= 1

    def _has_policy(self) -> bool:
        """Until a snapshot comes, episodes play the latest policy, and do not count."""
        if self._newest is None:
            artifacts = self._context.artifacts
            with suppress(FileNotFoundError, BadZipFile):
                self._newest = _Candidate(artifacts.files(artifacts.policy("latest")))
        return self._newest is not None

    def _act(self, step: Step) -> Any:
        episode = self._episodes.get(step.episode) or self._begin(step)
        mask = mask_of(step, self._context.environment.actions.mask_size)
        time_step = TimeStep(
            step.observation, mask, step.reward, step.terminated, step.ended, step.info, None
        )
        if step.step:
            episode.total_reward += step.reward
            episode.tally.add(step.info)
        if not step.ended:
            try:
                return episode.act(time_step)
            except InputError:
                return OVERFLOW
        self.truncate(step.episode)
        if episode.counts_for and step.step:
            numbers = episode.tally.numbers()
            outcome = Outcome(episode.total_reward, step.step, time_step.success, numbers)
            episode.counts_for.outcomes.append(outcome)
        return None

    def _begin(self, step: Step) -> _Episode:
        """The episodes that begin first count, since those that end first may be the shortest."""
        assert self._newest, "a call is answered only once there is a policy"
        environment = self._context.environment
        wanting = [x for x in self._unreported if x.begun < self._episodes_wanted(x)]
        candidate = wanting[0] if wanting and not step.step else None
        if candidate:
            candidate.playing += 1
        greedy = finite_greedy(environment.actions)
        act = by_policy(environment, (candidate or self._newest).graph, greedy)(0)
        self._episodes[step.episode] = _Episode(act, candidate, InfoTally(self._evaluation.info))
        return self._episodes[step.episode]

    def _episodes_wanted(self, candidate: _Candidate) -> int:
        count = self._evaluation.episodes
        if self._is_on_target(candidate.outcomes[:count]):
            is_failing = len(candidate.outcomes) > count and not self._is_on_target(
                candidate.outcomes
            )
            return 0 if is_failing else 2 * count
        return count if candidate is self._newest else 0

    def _is_on_target(self, outcomes: list[Outcome]) -> bool:
        target = self._context.spec.stop.mean_return
        return target is not None and bool(outcomes) and summarise(outcomes).mean_return >= target

    def _report_due(self) -> None:
        for candidate in list(self._unreported):
            is_complete = len(candidate.outcomes) >= max(1, self._episodes_wanted(candidate))
            if is_complete and not candidate.playing:
                self._report(candidate)

    def _report(self, candidate: _Candidate) -> None:
        """A curve only goes forward, so any older candidate is given up."""
        del self._unreported[: self._unreported.index(candidate) + 1]
        count, outcomes = self._evaluation.episodes, candidate.outcomes
        halves = outcomes[:count], outcomes[count:]
        meets_target = len(outcomes) >= 2 * count and all(map(self._is_on_target, halves))
        self._scored_at_step, score = position_of(candidate.files).env_steps, summarise(outcomes)
        offer = self._best.offer_as_on_target if meets_target else self._best.offer
        offer(_with_score_in_checkpoint(candidate.files, score), score)


def _with_score_in_checkpoint(snapshot: Files, score: Score) -> Files:
    checkpoint = unpack(snapshot[SNAPSHOT_CHECKPOINT])
    manifest = Manifest.model_validate_json(checkpoint[MANIFEST]).model_copy(
        update={"score": score}
    )
    checkpoint[MANIFEST] = manifest.model_dump_json().encode()
    return snapshot | {SNAPSHOT_CHECKPOINT: pack(checkpoint)}
