"""Parses the body of `/act` or `/steps`, and refuses early one far larger than the observations."""

import math
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeVar

from replayforge.api_schema.acting import MAX_BATCH_STEPS, ActRequest
from replayforge.api_schema.environment import MASK_KEY, EnvironmentSpec
from replayforge.api_schema.parsing.documents import parse_json
from replayforge.api_schema.parsing.problems import InvalidInput, invalid, validate
from replayforge.api_schema.stepping import StepRequest

Request = TypeVar("Request", ActRequest, StepRequest)
SPARE_VALUES = 20_000  # a body that is only a little too large is parsed, for a better error
MAX_BATCH_VALUES = 2_000_000
_INFO_VALUES = 40
_NUMBERS = {int, float, bool}
_BATCH_START = re.compile(rb"(\xef\xbb\xbf)?\s*\[")  # a byte-order mark may come first


def parse_steps(
    model: type[Request], body: bytes, environment: EnvironmentSpec, ignores_keys: bool = False
) -> Request | list[Request]:
    """One step, or a batch of them. A fault in a batch begins with its step's index.

    With `ignores_keys`, an observation may have parts of unknown size that the policy leaves out.
    """
    _check_size(body, environment, MAX_BATCH_VALUES if ignores_keys else 0, model)
    document = parse_json(body)
    if not isinstance(document, list):
        return _step(document, environment, model)
    if len(document) > MAX_BATCH_STEPS:
        raise invalid("", f"the batch has {len(document)} steps; the limit is {MAX_BATCH_STEPS}")
    steps = []
    for index, item in enumerate(document):
        try:
            steps.append(_step(item, environment, model))
        except InvalidInput as error:
            raise at_step(index, error) from None
    return steps


def at_step(index: int, error: InvalidInput) -> InvalidInput:
    """Puts a step's index before the fields at fault."""
    for fault in error.faults:
        fault.field = f"{index}.{fault.field}" if fault.field else str(index)
    return InvalidInput(error.faults)


def _check_size(
    body: bytes, environment: EnvironmentSpec, ignored_values: int, model: type[Request]
) -> None:
    # Each value in a list or a mapping follows a comma or an opening bracket.
    values, needed = sum(map(body.count, (b",", b"[", b"{"))), _values_in_a_step(environment)
    needed += len(model.model_fields) + _INFO_VALUES * ("info" in model.model_fields)
    what, limits = "an observation", ""
    if _BATCH_START.match(body):
        needed = max(needed, min(needed * MAX_BATCH_STEPS, MAX_BATCH_VALUES))
        what = "a batch of observations"
        limits = f"; the limit is {MAX_BATCH_STEPS} steps, and {MAX_BATCH_VALUES} values in all"
    if values > max(needed, ignored_values) + SPARE_VALUES:
        leaves = environment.observations
        shapes = ", ".join(str(tuple(leaf.shape)) for leaf in leaves[:8])
        shapes += ", …" if len(leaves) > 8 else ""
        message = f"the body holds about {values} values, too many for {what} of shape "
        raise invalid("", message + shapes + limits)


def _values_in_a_step(environment: EnvironmentSpec) -> int:
    """The most numbers and lists in an observation and a mask, which may be given in two places."""
    actions = environment.actions
    count = len(environment.columns) + 2 * (actions.mask_size + 2 * len(actions.choices))
    for leaf in environment.observations:
        count += len(leaf.path)
        count += sum(math.prod(leaf.shape[:axes]) for axes in range(len(leaf.shape) + 1))
    return count


def _step(document: Any, environment: EnvironmentSpec, model: type[Request]) -> Request:
    step = validate(model, document)
    observation, leaves, mask = step.observation, environment.observations, step.action_mask
    if not leaves[0].path:
        is_named = environment.columns and type(observation) is dict
        read = (
            [observation.get(name) for name in environment.columns] if is_named else [observation]
        )
    else:
        if environment.columns and type(observation) is list:
            observation = dict(zip(environment.columns, observation, strict=False))
        read = [_part_at(leaf.path, observation) for leaf in leaves]
    if mask is None and environment.mask_source == "observation":
        mask = _part_at([environment.mask_name], observation)
    # NumPy would make every item as wide as the longest.
    if any(map(_has_text_in_a_list, read)):
        raise invalid("observation", "should hold numbers, not text")
    if mask is not None and _has_text_in_a_list(mask):
        raise invalid(MASK_KEY, "should hold numbers, not text")
    return step


def _part_at(path: Sequence[str | int], observation: Any) -> Any:
    """None if it is missing, which the policy reports."""
    for key in path:
        try:
            observation = observation[str(key) if type(observation) is dict else key]
        except (LookupError, TypeError):
            return None
    return observation


def _has_text_in_a_list(value: Any) -> bool:
    if type(value) is list and _NUMBERS.issuperset(map(type, value)):
        return False
    level = [value]
    while level:
        lists = [node for node in level if type(node) is list]
        level = [item for node in level if type(node) is dict for item in node.values()]
        kinds = set(map(type, chain.from_iterable(lists)))
        if str in kinds:
            return True
        if kinds & {list, dict}:
            level += chain.from_iterable(lists)
    return False
