"""Scores policies with no environment, by estimates on the dataset's held-out episodes."""

import time
from collections.abc import Sequence

import numpy as np

from replayforge.api_schema.actions import ActionSpace
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.reasons import Reason
from replayforge.policy.acting_state import ActingState
from replayforge.policy.graph import ActingGraph, observation_input
from replayforge.protocol.messages import (
    Comparison,
    Estimate,
    FinalScoreReport,
    Played,
    RunState,
    Score,
)
from replayforge.workers.evaluator.best_policy import BestPolicy
from replayforge.workers.evaluator.fitted_q import FittedQ, LoggedRows
from replayforge.workers.evaluator.scorer import Files, graph_of, position_of
from replayforge.workers.offline.datasets import load_datasets
from replayforge.workers.replay.chunk import Columns
from replayforge.workers.runtime.context import Context


class HeldOutEpisodes:
    """Logged episodes as replay rows, and the estimates of policies on them."""

    def __init__(
        self, rows: Columns, environment: EnvironmentSpec, gamma: float, time_limit: int | None
    ) -> None:
        self._rows, self._environment = rows, environment
        actions = environment.actions
        self._fitted_q = FittedQ(
            LoggedRows(
                states=self._states(),
                actions=_one_hot(actions, rows["action"]),
                choice_columns=actions.mask_size,
                rewards=rows["reward"],
                terminal=rows["terminal"],
                position=rows["position"],
                time_limit=time_limit,
            ),
            gamma,
        )
        self.logged = self._played(self._fitted_q.logged_returns)

    def estimate(self, graph: ActingGraph) -> Played:
        actions = _one_hot(self._environment.actions, self._actions_of(graph))
        value = self._fitted_q.evaluate(actions)
        played = self._played(value.returns)
        played.score.estimate = Estimate(
            logged_return=self.logged.score.mean_return,
            outside_share=value.outside_share,
            effective_steps=value.effective_steps,
        )
        return played

    def _played(self, returns: np.ndarray) -> Played:
        score = Score(
            mean_return=returns.mean(),
            std_return=returns.std(),
            mean_length=len(self._rows["position"]) / len(returns) - 1,
            episodes=len(returns),
        )
        return Played(score=score, values=returns.tolist())

    def _states(self) -> np.ndarray:
        """Each row's stack of frames, with categories one-hot."""
        position = self._rows["position"]
        columns: list[np.ndarray] = []
        for index, leaf in enumerate(self._environment.observations):
            values = self._rows[observation_input(index)].reshape(len(position), -1)
            columns += _one_hots(values - leaf.starts, leaf.sizes) if leaf.sizes else [values]
        frames, rows = np.hstack(columns, dtype=np.float32), np.arange(len(position))
        ages = range(self._environment.frame_stack)
        return np.hstack([frames[rows - np.minimum(age, position)] for age in ages])

    def _actions_of(self, graph: ActingGraph) -> np.ndarray:
        """The policy's encoded action at each row, having seen the episode's rows before it."""
        rows, environment = self._rows, self._environment
        leaves = [rows[observation_input(i)] for i in range(len(environment.observations))]
        acting, actions = ActingState(environment, 1, graph.state_size), []
        for row, position in enumerate(rows["position"].tolist()):
            observation = [leaf[row].tobytes() for leaf in leaves]
            mask = rows["action_mask"][row] if environment.mask_source else None
            if position:
                acting.observe(0, observation, mask, rows["reward"][row])
            else:
                acting.reset(0, observation, mask)
            output = acting.run(graph)
            acting.state = output.state
            actions.append(output.action)
        return np.nan_to_num(np.concatenate(actions))


class LogScorer:
    """A dataset without rewards gives no estimates, and the last policy is kept."""

    def __init__(self, context: Context, best: BestPolicy) -> None:
        self._context, self._best, spec = context, best, context.spec
        self._episodes: HeldOutEpisodes | None = None
        self._has_warned = False
        self._last: tuple[Files, Score] | None = None
        logs = load_datasets(context.artifacts.url, spec, context.environment).offline
        if logs and (chunks := [chunk.columns for chunk in logs.chunks(held_out=True)]):
            rows = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
            self._episodes = HeldOutEpisodes(
                rows, context.environment, spec.evaluation.gamma or 0, logs.time_limit
            )

    def take(self, snapshot: Files, state: RunState) -> None:
        if (score := self.rescore(snapshot)) is None:
            self._best.offer_unscored(snapshot)
            return
        if (doubt := score.estimate and score.estimate.doubt) and not self._has_warned:
            self._has_warned = True
            self._context.link.warn(
                Reason.LEFT_THE_DATA,
                f"At update {position_of(snapshot).updates:,} the policy leaves the data: {doubt}. "
                "Its estimated_return is worthless. The summary will say if the best policy's is.",
            )
        self._best.offer(snapshot, score)
        self._last = snapshot, score

    def rescore(self, rebuilt: Files) -> Score | None:
        played = self._estimate(rebuilt)
        return played.score if played else None

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def conclude(self, latest: Files | None) -> None:
        self._prefer_a_last_policy_that_drifts()
        if self._episodes is None or (best := self._estimate(self._best.files)) is None:
            message = (
                "The dataset lacks rewards or terminations, so no return can be estimated. The "
                "last policy is kept as the best."
            )
            self._context.link.inform(Reason.NOT_EVALUATED, message)
            return
        is_best = latest and position_of(latest) == best.position
        last = best if is_best else self._estimate(latest) if latest else None
        comparison = Comparison(best=best, last=last, logged=self._episodes.logged)
        position = position_of(self._best.files)
        report = FinalScoreReport(position=position, score=best.score, comparison=comparison)
        self._context.link.report(report)

    def close(self) -> None:
        pass

    def _prefer_a_last_policy_that_drifts(self) -> None:
        """A policy that outdoes the logs also leads beyond them, by actions like theirs. Then no
        estimate can judge it, and an early one must not win for staying closer to the old rule."""
        if self._last and (estimate := self._last[1].estimate) and estimate.doubt:
            is_best = position_of(self._last[0]) == position_of(self._best.files)
            if not (is_best or estimate.has_unlogged_actions):
                self._best.offer(*self._last, wins=True)

    def _estimate(self, files: Files) -> Played | None:
        if self._episodes is None:
            return None
        played = self._episodes.estimate(graph_of(files))
        played.position = position_of(files)
        return played


def _one_hot(space: ActionSpace, encoded: np.ndarray) -> np.ndarray:
    """Encoded actions, with each choice as a one-hot vector."""
    columns = encoded.reshape(len(encoded), -1)
    amounts = columns[:, len(space.choices) :]
    return np.hstack([*_one_hots(columns, space.choices), amounts], dtype=np.float32)


def _one_hots(indices: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    return [indices[:, [place]] == np.arange(size) for place, size in enumerate(sizes)]
