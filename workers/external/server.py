"""Answers calls so that each step counts once, in order, and open episodes stay few."""

import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np

from replayforge.api_schema.reasons import Reason
from replayforge.policy.codec import with_labels
from replayforge.protocol.steps import Answer, Call, Refusal, Step
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.step_inbox import StepInbox

OVERFLOW = object()  # in place of an action
_REMEMBERED_NUMBERS = 400_000  # in the answers that are kept for repeats
_NUMBERS_PER_ANSWER = 8  # its own cost in memory, beside its action's
_SWEEP_SECONDS = 1.0


class Responder(Protocol):
    def act(self, steps: Sequence[Step]) -> list[Any]:
        """Takes the next step of each episode, or the first that it sees of one.

        Returns decoded actions: None after a last step, and `OVERFLOW` for a step left untaken.
        """

    def truncate(self, episode: str) -> None:
        """Ends an episode without a last step. It may be one that `act` never saw."""


@dataclass(slots=True)
class _Episode:
    next_step: int | None  # None for one of an earlier attempt, which goes on at any step
    heard_at: float
    last: tuple[int, Any] | None = None  # the latest step's digest and action


class _Refused(Exception):
    def __init__(self, refusal: Refusal, message: str, index: int = 0, field: str = "") -> None:
        self.fields = {"refusal": refusal, "message": message, "step_index": index, "field": field}


class StepServer:
    def __init__(
        self,
        context: Context,
        responder: Responder,
        max_steps: int | None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """An episode is truncated at `max_steps`."""
        self._link, self._env = context.link, context.spec.env
        self._environment = context.environment
        self._responder, self._max_steps, self._clock = responder, max_steps, clock
        self._inbox = StepInbox(context.link)
        self._swept_at = clock()
        self._open = {name: _Episode(None, clock()) for name in self._inbox.open_episodes()}
        self._answered: OrderedDict[tuple[str, int], tuple[int, Any]] = OrderedDict()
        numbers = sum(array.size for array in context.environment.actions.arrays.values())
        self._most_answered = _REMEMBERED_NUMBERS // (_NUMBERS_PER_ANSWER + numbers)
        self._has_reported_silence = self._has_reported_reuse = self._has_seen_masks = False

    def next_call(self, wait_seconds: float) -> Call | None:
        """Also truncates the episodes that have fallen silent."""
        call = self._inbox.take(wait_seconds)
        if self._clock() - self._swept_at > _SWEEP_SECONDS:
            self._truncate_silent(spared={step.episode for step in call.steps} if call else set())
        return call

    def answer(self, call: Call) -> None:
        """A call that is refused takes none of its steps, unless the policy overflows on one."""
        try:
            answers = [self._earlier_answer(index, step) for index, step in enumerate(call.steps)]
            new = [index for index, answer in enumerate(answers) if answer is None]
            opened = [call.steps[i].episode for i in new if call.steps[i].episode not in self._open]
            self._require_room([call.steps[index] for index in new])
        except _Refused as refused:
            self._inbox.answer(
                call, Answer.model_validate({"number": call.number} | refused.fields)
            )
            return
        reply = Answer(number=call.number, actions=[answer and answer[1] for answer in answers])
        steps = [call.steps[index] for index in new]
        for index, action in zip(new, self._take(steps), strict=True):
            if action is OVERFLOW:
                reply.refusal, reply.step_index, reply.field = "invalid", index, "observation"
                reply.message = "is so large that the network overflows; the episode is truncated"
            else:
                reply.actions[index] = action
        closed = [step.episode for step in steps if step.episode not in self._open]
        self._inbox.answer(call, reply, opened, closed)

    def refuse(self, call: Call, refusal: Refusal, message: str = "") -> None:
        self._inbox.answer(call, Answer(number=call.number, refusal=refusal, message=message))

    def refuse_waiting(self, refusal: Refusal, message: str = "") -> None:
        while call := self._inbox.take(0):
            self.refuse(call, refusal, message)

    def _earlier_answer(self, index: int, step: Step) -> tuple[int, Any] | None:
        """The digest and the action of a repeated step. None for a step that is due."""
        episode = self._open.get(step.episode)
        if episode and episode.next_step in (None, step.step):
            return None
        name = f"episode {step.episode[:80]!r}"
        expected = (episode and episode.next_step) or 0
        if episode and step.step > expected:
            message = f"is {step.step}, but {name} is at step {expected}; no step may be skipped"
            raise _Refused("invalid", message, index, "step")
        is_latest = episode and step.step == expected - 1
        answer = (
            episode.last if episode and is_latest else self._answered.get((step.episode, step.step))
        )
        if answer and answer[0] == _digest(step):
            if not episode and not step.step and answer[1] is not None:
                self._report_reuse(name)
            return answer
        if episode or (answer and step.step):
            fault = "came before with other values" if answer else "is too old to repeat"
            message = f"{step.step} of {name} {fault}; give each episode an id of its own"
            raise _Refused("invalid", message, index, "step")
        if step.step:
            message = (
                f"{step.episode[:80]!r} is not open, so step {step.step} cannot follow; begin a "
                "new episode at step 0. It has ended, fallen silent for env.silence_seconds, or "
                "been lost to a suspend; or it never began, or only some steps set `evaluation`"
            )
            raise _Refused("invalid", message, index, "episode")
        return None

    def _report_reuse(self, name: str) -> None:
        """A simulator with no randomness would replay that episode for ever, and train nothing."""
        if not self._has_reported_reuse:
            self._has_reported_reuse = True
            self._link.warn(
                Reason.EPISODE_REPEATED,
                f"Step 0 of {name} came again after its end. A repeat gets the same actions, and "
                "does not count: give each episode an id of its own.",
            )

    def _require_room(self, steps: list[Step]) -> None:
        most, going_on = self._env.max_open_episodes, [x for x in steps if not x.ended]
        if len(going_on) > most:
            message = f"the list has {len(going_on)} episodes, but env.max_open_episodes is {most}"
            raise _Refused("invalid", message)
        others = len(self._open) - sum(step.episode in self._open for step in steps)
        if others + len(going_on) > most:
            message = f"{len(self._open)} episodes are open, and env.max_open_episodes is {most}"
            raise _Refused("busy", message)

    def _take(self, steps: list[Step]) -> list[Any]:
        """Has the responder take the steps, and returns their actions as JSON."""
        digests, now, environment = list(map(_digest, steps)), self._clock(), self._environment
        if not self._has_seen_masks and any(step.mask for step in steps):
            self._has_seen_masks = True
            self._inbox.note_masks()
        if most := self._max_steps:
            steps = [step._replace(ended=True) if step.step >= most else step for step in steps]
        actions = self._responder.act(steps)
        for index, (step, digest, action) in enumerate(zip(steps, digests, actions, strict=True)):
            self._open.pop(step.episode, None)
            if action is OVERFLOW:
                self._responder.truncate(step.episode)
                continue
            if action is not None:
                actions[index] = environment.actions.to_json(with_labels(environment, action))
                self._open[step.episode] = _Episode(step.step + 1, now, (digest, actions[index]))
            self._answered[step.episode, step.step] = digest, actions[index]
        while len(self._answered) > self._most_answered:
            self._answered.popitem(last=False)
        return actions

    def _truncate_silent(self, spared: set[str]) -> None:
        """Time in which this worker took no calls is not the callers' silence."""
        now, limit = self._clock(), self._env.silence_seconds
        if (away := now - self._swept_at - 2 * _SWEEP_SECONDS) > 0:
            for episode in self._open.values():
                episode.heard_at += away
        self._swept_at = now
        silent = [
            x for x, at in self._open.items() if now - at.heard_at > limit and x not in spared
        ]
        if not silent:
            return
        for name in silent:
            del self._open[name]
            self._responder.truncate(name)
        self._inbox.close_episodes(silent)
        if not self._has_reported_silence:
            self._has_reported_silence = True
            self._link.inform(
                Reason.EPISODES_FELL_SILENT,
                f"Episode {silent[0][:80]!r} sent no step for {limit:g} s (env.silence_seconds), "
                "and is truncated. Later ones are not reported.",
            )


def mask_of(step: Step, size: int) -> np.ndarray:
    """A step without a mask allows every option."""
    return _all_legal(size) if step.mask is None else np.frombuffer(step.mask, bool)


@cache
def _all_legal(size: int) -> np.ndarray:
    return np.ones(size, bool)


def _digest(step: Step) -> int:
    return hash((*step.observation, step.mask, step.reward.hex(), step.terminated, step.ended))
