"""Summaries over seeds that one lucky or unlucky run cannot swing."""

from collections.abc import Sequence

import numpy as np

_RESAMPLES = 2000


def interquartile_mean(scores: Sequence[float]) -> float:
    """The mean without the best and the worst quarter, each rounded down."""
    return float(_trimmed_mean(np.array(scores)))


def bootstrap_interval(scores: Sequence[float]) -> tuple[float, float]:
    """A 95% percentile-bootstrap interval of the interquartile mean, with a fixed seed."""
    resamples = np.random.default_rng(0).choice(np.sort(scores), (_RESAMPLES, len(scores)))
    low, high = np.percentile(_trimmed_mean(resamples), [2.5, 97.5])
    return float(low), float(high)


def _trimmed_mean(scores: np.ndarray) -> np.ndarray:
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(axis=-1)
