"""Parses the body of `/act`, and refuses early one far larger than the policy's observation."""

import math
from itertools import chain
from typing import Any

from replayforge.api_schema.environment import MASK_KEY, EnvironmentSpec
from replayforge.api_schema.parsing.documents import parse_json
from replayforge.api_schema.parsing.problems import invalid, validate
from replayforge.api_schema.payloads import ActRequest

SPARE_VALUES = 20_000  # a body that is only a little too large is parsed, for a better error


def parse_step(body: bytes, environment: EnvironmentSpec) -> ActRequest:
    # Each value in a list or a mapping follows a comma or an opening bracket.
    values, needed = sum(map(body.count, (b",", b"[", b"{"))), _values_in_a_step(environment)
    if values > needed + SPARE_VALUES:
        leaves = environment.observations
        shapes = ", ".join(str(tuple(leaf.shape)) for leaf in leaves[:8])
        shapes += ", …" if len(leaves) > 8 else ""
        message = f"the body holds about {values} values, too many for an observation of shape "
        raise invalid("", message + shapes)
    step = validate(ActRequest, parse_json(body))
    for field, value in (("observation", step.observation), (MASK_KEY, step.action_mask)):
        if _has_text_in_a_list(value):  # NumPy would make every item as wide as the longest
            raise invalid(field, "should hold numbers, not text")
    return step


def _values_in_a_step(environment: EnvironmentSpec) -> int:
    """The most numbers and lists in a request, whose mask may be given in two places."""
    count = 2 * environment.actions.mask_size
    for leaf in environment.observations:
        count += len(leaf.path)
        count += sum(math.prod(leaf.shape[:axes]) for axes in range(len(leaf.shape) + 1))
    return count


def _has_text_in_a_list(value: Any) -> bool:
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
