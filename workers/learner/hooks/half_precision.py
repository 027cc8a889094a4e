"""Which weights can go to the actors as float16."""

from collections.abc import Collection, Mapping

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec

_MIN_ELEMENTS = 2**14
_LIMITS = np.finfo(np.float16)


def sees_raw_units(spec: ExperimentSpec, environment: EnvironmentSpec) -> bool:
    """Whether the network gets vectors that are not normalised. A kernel's rounding error grows
    with its input, so beside a feature near 10,000 it would drown one that varies by 1."""
    has_vectors = any(leaf.kind == "vector" for leaf in environment.observations)
    return has_vectors and not spec.agent.network.normalize_observations


def halve_kernels(
    weights: Mapping[str, np.ndarray], trainable: Collection[str]
) -> dict[str, np.ndarray]:
    """Rounds the large kernels, which are nearly all the bytes, each to within 1 part in 2,048 of
    its largest weight. Biases, statistics and small layers may be in raw units, and stay exact."""
    return {
        name: array.astype(np.float16) if name in trainable and _fits(array) else array
        for name, array in weights.items()
    }


def _fits(array: np.ndarray) -> bool:
    if array.dtype != np.float32 or array.ndim < 2 or array.size < _MIN_ELEMENTS:
        return False
    return bool(_LIMITS.smallest_normal <= max(array.max(), -array.min()) <= _LIMITS.max)
