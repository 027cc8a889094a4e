import numpy as np

from replayforge.workers.learner.hooks.half_precision import halve_kernels


def test_only_large_trained_kernels_within_range_are_rounded():
    kernel = np.random.default_rng(0).uniform(-1, 1, (128, 128)).astype(np.float32)
    weights = {
        "kernel": kernel,
        "faint": kernel * 1e-4,
        "too faint": kernel * 1e-5,
        "too large": -np.abs(kernel) * 1e5,
        "small layer": kernel[:4],
        "bias": kernel.ravel(),
        "float64": kernel.astype(np.float64),
        "statistic": kernel,
    }
    sent = halve_kernels(weights, trainable=weights.keys() - {"statistic"})
    assert [name for name, x in sent.items() if x is not weights[name]] == ["kernel", "faint"]
    for name in ("kernel", "faint"):
        assert sent[name].nbytes == kernel.nbytes / 2
        assert np.abs(sent[name] - weights[name]).max() <= np.abs(weights[name]).max() / 2048
