"""`env.ignore_observations`: leaves parts of an observation space out by name."""

from collections.abc import Iterator, Sequence
from typing import Any

from gymnasium import Space, spaces

from replayforge.workers.runtime.errors import EnvironmentMismatch

_MAX_LISTED_KEYS = 20


def without_keys(space: Space, ignored: Sequence[str]) -> Space:
    """The space that the policy reads. Observations may still hold the other keys."""
    if not ignored:
        return space
    known = list(_dotted_keys(space, ""))
    for key in ignored:
        if key not in known:
            has = (
                f"its keys are {', '.join(known[:_MAX_LISTED_KEYS])}" if known else "it has no keys"
            )
            raise EnvironmentMismatch(
                f"env.ignore_observations names {key}, which the observation lacks; {has}"
            )
    return _pruned(space, ignored, "")


def _parts(space: Space) -> list[tuple[Any, Space]]:
    if isinstance(space, spaces.Dict):
        return list(space.items())
    return list(enumerate(space)) if isinstance(space, spaces.Tuple) else []


def _dotted_keys(space: Space, prefix: str) -> Iterator[str]:
    for key, part in _parts(space):
        yield f"{prefix}{key}"
        yield from _dotted_keys(part, f"{prefix}{key}.")


def _pruned(space: Space, ignored: Sequence[str], prefix: str) -> Space:
    kept = {
        key: _pruned(part, ignored, f"{prefix}{key}.")
        for key, part in _parts(space)
        if f"{prefix}{key}" not in ignored
    }
    if isinstance(space, spaces.Dict):
        return spaces.Dict(list(kept.items()))  # as a list, which keeps its order
    if isinstance(space, spaces.Tuple):  # an empty part keeps the later ones at their indices
        return spaces.Tuple(kept.get(index, spaces.Dict()) for index in range(len(space)))
    return space
