"""Checks and encodes the body of `/steps`, so that a bad step never reaches a worker."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.parsing.problems import InvalidInput, invalid
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.api_schema.stepping import StepRequest
from replayforge.policy.codec import InputError, observation_encoder
from replayforge.policy.masks import MaskEncoder
from replayforge.protocol.steps import Step
from replayforge.service.api.act_request import at_step, parse_steps

_MAX_INFO_NUMBER = 1e38


class Batch(NamedTuple):
    steps: list[Step]
    places: dict[str, list[int]]  # by worker, the indices of its steps
    is_list: bool


class StepChecker:
    def __init__(self, spec: ExperimentSpec, environment: EnvironmentSpec) -> None:
        self._environment, self._ignores_keys = environment, bool(spec.env.ignore_observations)
        self._info_keys = [*spec.evaluation.info, "is_success", "success"]
        self._actors = [f"{Role.ACTOR}-{rank}" for rank in range(spec.actors.count)]
        self._encode = observation_encoder(environment)
        self._encode_terminal = observation_encoder(environment, is_terminal=True)
        self._masks = MaskEncoder(environment)

    def read(self, body: bytes) -> Batch:
        parsed = parse_steps(StepRequest, body, self._environment, self._ignores_keys)
        is_list, seen = isinstance(parsed, list), set()
        batch = Batch([], defaultdict(list), is_list)
        for index, request in enumerate(parsed if isinstance(parsed, list) else [parsed]):
            try:
                if request.episode in seen:
                    raise invalid("episode", "is twice in the list, which takes one step of each")
                batch.steps.append(self._step(request))
            except InvalidInput as error:
                raise (at_step(index, error) if is_list else error) from None
            seen.add(request.episode)
            batch.places[self._worker_for(request)].append(index)
        return batch

    def _worker_for(self, request: StepRequest) -> str:
        if request.evaluation:
            return f"{Role.EVALUATOR}-0"
        return self._actors[zlib.crc32(request.episode.encode()) % len(self._actors)]

    def _step(self, request: StepRequest) -> Step:
        encode = self._encode_terminal if request.terminated else self._encode
        try:
            observation, mask = encode(request.observation), self._mask(request)
        except InputError as error:
            raise invalid(error.field, error.problem) from None
        reward = request.reward if request.reward and request.step else 0.0
        terminated = bool(request.terminated)
        ended = terminated or bool(request.truncated)
        info = _numbers_in(request.info, self._info_keys) if request.info else {}
        return Step(
            request.episode, request.step, observation, mask, reward, terminated, ended, info
        )

    def _mask(self, request: StepRequest) -> bytes | None:
        """No action follows a last step, so its mask may be absent or allow nothing."""
        if request.action_mask is None and not self._environment.requires_mask:
            return None
        if not self._environment.mask_source:
            is_off = self._environment.actions.maskable
            why = "agent.action_masks is off" if is_off else "the action has no choices"
            raise invalid("action_mask", f"cannot be used, since {why}")
        has_ended = request.terminated or request.truncated
        read = self._masks.encode if has_ended else self._masks.encode_for_acting
        mask = read(request.observation, request.action_mask)
        return None if mask is None else mask.tobytes()


def _numbers_in(info: dict[str, Any], keys: Iterable[str]) -> dict[str, float]:
    """Those of the keys that hold a finite number. `costs.fuel` may be `fuel` within `costs`."""
    numbers = {}
    for key in keys:
        value: Any = info
        for part in [key] if key in info else key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if isinstance(value, int | float) and abs(value) < _MAX_INFO_NUMBER:
            numbers[key] = float(value)
    return numbers
