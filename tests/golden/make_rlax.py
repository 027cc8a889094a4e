"""Writes rlax.json: random inputs, and what RLax makes of them.

Run it in an environment of its own, with `rlax` installed.
"""

import json
from functools import partial
from pathlib import Path

import jax
import numpy as np
import rlax

ROWS, ACTIONS, ATOMS, STEPS = 8, 3, 7, 9
rng = np.random.default_rng(0)


def normal(*shape):
    return (2 * rng.normal(size=shape)).round(2).astype(np.float32)


def each_row(function, *arguments):
    return jax.vmap(function)(*arguments)


step = {
    "action": rng.integers(ACTIONS, size=ROWS),
    "reward": normal(ROWS),
    "discount": np.float32([0.9, 0.9, 0, 0.9, 0.9, 0, 0.9, 0.9]),
}
scalar = {name: normal(ROWS, ACTIONS) for name in ("now", "later_target", "later_online")}
shared = (scalar["now"], *step.values(), scalar["later_target"])
scalar["error"] = each_row(rlax.q_learning, *shared)
scalar["double_error"] = each_row(rlax.double_q_learning, *shared, scalar["later_online"])
scalar["huber"] = rlax.huber_loss(scalar["error"])
scalar["squared"] = rlax.l2_loss(scalar["error"])

logits = {name: normal(ROWS, ACTIONS, ATOMS) for name in ("now", "later_target", "later_online")}
atoms = np.tile(np.linspace(-3, 3, ATOMS, dtype=np.float32), (ROWS, 1))
shared = (atoms, logits["now"], *step.values(), atoms, logits["later_target"])
selector = (jax.nn.softmax(logits["later_online"]) * atoms[:, None]).sum(-1)
logits["loss"] = each_row(rlax.categorical_q_learning, *shared)
logits["double_loss"] = each_row(rlax.categorical_double_q_learning, *shared, selector)

episode = {"rewards": normal(STEPS), "values": normal(STEPS)}
for ending, last_discount in {"truncated": 0.9, "terminated": 0.0}.items():
    discounts = np.float32([0.9] * (STEPS - 1) + [last_discount])
    episode[ending] = rlax.n_step_bootstrapped_returns(
        episode["rewards"], discounts, episode["values"], n=4
    )

quantile = {name: normal(ROWS, ACTIONS, ATOMS) for name in ("now", "later_target", "later_online")}
by_level = {name: table.transpose(0, 2, 1) for name, table in quantile.items()}
levels = np.tile((np.arange(ATOMS, dtype=np.float32) + 0.5) / ATOMS, (ROWS, 1))
for name, selector, threshold in [
    ("loss", "later_target", 1.0),
    ("double_loss", "later_online", 1.0),
    ("exact_loss", "later_target", 0.0),
    ("wide_loss", "later_target", 2.0),
]:
    shared = (by_level["now"], levels, *step.values(), by_level[selector], by_level["later_target"])
    quantile[name] = each_row(partial(rlax.quantile_q_learning, huber_param=threshold), *shared)

# An ensemble of seven heads: double Q-learning for each, on the same tables.
quantile["head_errors"] = jax.vmap(
    lambda now, target, online: each_row(
        rlax.double_q_learning, now, *step.values(), target, online
    ),
    in_axes=2,
    out_axes=1,
)(quantile["now"], quantile["later_target"], quantile["later_online"])

# One terminating episode, with a row for each of its observations.
sequence = {name: normal(STEPS + 1, ACTIONS) for name in ("online", "target")}
sequence |= {"actions": rng.integers(ACTIONS, size=STEPS), "rewards": 10 * normal(STEPS)}
with jax.enable_x64():  # its inverse transform is imprecise in float32
    sequence["errors"] = np.asarray(
        rlax.transformed_n_step_q_learning(
            np.float64(sequence["online"][:-1]),
            sequence["actions"],
            np.float64(sequence["target"][1:]),
            sequence["online"][1:].argmax(axis=-1),
            np.float64(sequence["rewards"]),
            np.array([0.9] * (STEPS - 1) + [0.0]),
            n=3,
            tx_pair=rlax.SIGNED_HYPERBOLIC_PAIR,
        )
    )

sections = {"step": step, "scalar": scalar, "categorical": logits, "episode": episode}
sections |= {"quantile": quantile, "sequence": sequence}
golden = {"rlax": rlax.__version__} | {
    section: {name: np.asarray(x, np.float64).round(6).tolist() for name, x in arrays.items()}
    for section, arrays in sections.items()
}
Path(__file__).with_name("rlax.json").write_text(json.dumps(golden) + "\n")
