"""Summaries over seeds that one lucky run cannot swing, and the noise in a mean of episodes."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

_RESAMPLES = 2000
_T_QUANTILES = (12.706, 4.303, 3.182, 2.776)
_T_EXPANSION = (1.959964, 2.372271, 2.822499, 2.555850, 1.589534)


def interquartile_mean(scores: Sequence[float]) -> float:
    """The mean without the best and the worst quarter, each rounded down."""
    cut = len(scores) // 4  # without NumPy, since a list of sweeps takes thousands of these
    return statistics.fmean(sorted(scores)[cut : len(scores) - cut])


def bootstrap_interval(scores: Sequence[float]) -> tuple[float, float]:
    """A 95% percentile-bootstrap interval of the interquartile mean, with a fixed seed."""
    resamples = np.random.default_rng(0).choice(np.sort(scores), (_RESAMPLES, len(scores)))
    low, high = np.percentile(_trimmed_mean(resamples), [2.5, 97.5])
    return float(low), float(high)


def _trimmed_mean(scores: np.ndarray) -> np.ndarray:
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(axis=-1)


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's 95% interval of the mean. One value gives itself, as both ends."""
    count, mean = len(values), float(np.mean(values))
    if count == 1:
        return mean, mean
    margin = _t_quantile(count - 1) * float(np.std(values, ddof=1)) / math.sqrt(count)
    return mean - margin, mean + margin


def _t_quantile(degrees: int) -> float:
    """The 97.5% point of Student's t: from a table, or by Fisher's expansion."""
    if degrees <= len(_T_QUANTILES):
        return _T_QUANTILES[degrees - 1]
    return sum(term / degrees**power for power, term in enumerate(_T_EXPANSION))
