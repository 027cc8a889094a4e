"""The matrix products that one update needs, and how fast this machine can multiply.

Only products that the maths needs count: no gradient for an input or a target network, and nothing
elementwise. `python -m benchmarks.flops` prints the machine's peak.
"""

import math
import multiprocessing
import time
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_PEAK_SIDES = (1024, 2048)
_PEAK_SECONDS = 1.0  # for each side


def dense(widths: Sequence[int]) -> list[int]:
    """Each layer's multiplications for one sample. `widths` starts with the input's."""
    return [inputs * outputs for inputs, outputs in pairwise(widths)]


def dqn_flops(layers: Sequence[int], batch_size: int) -> int:
    """Plain DQN: the target's pass, and the online network's with its gradients."""
    return 2 * batch_size * (sum(layers) + _trained(layers))


def sac_flops(observations: int, actions: int, hidden: Sequence[int], batch_size: int) -> int:
    policy = dense([observations, *hidden, 2 * actions])
    critic = dense([observations + actions, *hidden, 1])
    back_to_action = sum(critic[1:]) + actions * hidden[0]
    for_critics = sum(policy) + 2 * sum(critic) + 2 * _trained(critic)
    for_policy = _trained(policy) + 2 * (sum(critic) + back_to_action)
    return 2 * batch_size * (for_critics + for_policy)


def _trained(layers: Sequence[int]) -> int:
    """The forward pass, the kernels' gradients, and the input gradients after the first layer."""
    return 3 * sum(layers) - layers[0]


_MINATAR_FEATURES = 8 * 8 * 16  # sixteen 3 x 3 filters over 10 x 10 pixels, of 4 channels
FLOPS_PER_UPDATE = {
    "dqn": dqn_flops(dense([4, 256, 256, 2]), batch_size=64),
    "sac": sac_flops(observations=3, actions=1, hidden=[256, 256], batch_size=256),
    "minatar": dqn_flops(
        [3 * 3 * 4 * _MINATAR_FEATURES, *dense([_MINATAR_FEATURES, 128, 6])], batch_size=32
    ),
}


def peak_flops_per_second() -> float:
    """The fastest of many large float32 products, on as many cores as NumPy may use: all, unless
    the environment limits its threads."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # with no other library's threads
        return pool.apply(_time_products)


def _time_products() -> float:
    best = 0.0
    for side in _PEAK_SIDES:
        left, right, product = np.random.default_rng(0).random((3, side, side), np.float32)
        fastest, deadline = math.inf, time.perf_counter() + _PEAK_SECONDS
        while (started := time.perf_counter()) < deadline:
            np.matmul(left, right, out=product)
            fastest = min(fastest, time.perf_counter() - started)
        best = max(best, 2 * side**3 / fastest)
    return best


if __name__ == "__main__":
    print(f"{peak_flops_per_second() / 1e9:.0f} GFLOP/s")
