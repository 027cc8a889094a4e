"""The built-in algorithms, one per file. An options model names its algorithm in `algorithm`.

Names follow RLax: `_tm1` marks the step at which the action was taken, and `_t` the step from
which the target bootstraps, `n_step` steps later.
"""
