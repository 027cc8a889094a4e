"""How many batches are sampled for one compiled call."""

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec

_MAX_UPDATES_PER_CALL = 64
_MULTIPLICATIONS_PER_CALL = 2**30  # in one forward pass of each update; about 0.1 s on a CPU
_BYTES_PER_CALL = 2**25
_MULTIPLICATIONS_PER_PIXEL = 256  # about the cost of either built-in image encoder


def pixels_per_step(spec: ExperimentSpec, environment: EnvironmentSpec) -> int:
    images = (leaf for leaf in environment.observations if leaf.kind == "image")
    return sum(leaf.size for leaf in images) * spec.env.frame_stack


def updates_per_call(spec: ExperimentSpec, weights: int, pixels: int, window_bytes: int) -> int:
    """Many light updates share one call's overhead, but heavy ones would only make batches stale.
    The count is computed and not timed, so that a seed gives the same run on any machine."""
    per_step = max(1, weights + _MULTIPLICATIONS_PER_PIXEL * pixels)
    by_work = _MULTIPLICATIONS_PER_CALL // (per_step * spec.steps_per_batch)
    by_size = _BYTES_PER_CALL // (window_bytes * spec.agent.batch_size)
    return max(1, min(by_work, by_size, _MAX_UPDATES_PER_CALL))
