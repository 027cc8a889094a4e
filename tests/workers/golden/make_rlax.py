"""Writes rlax.json: random inputs, and what RLax makes of them.

Run it in an environment of its own, with `rlax` installed.
"""

import json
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

sections = {"step": step, "scalar": scalar, "categorical": logits, "episode": episode}
golden = {"rlax": rlax.__version__} | {
    section: {name: np.asarray(x, np.float64).round(6).tolist() for name, x in arrays.items()}
    for section, arrays in sections.items()
}
Path(__file__).with_name("rlax.json").write_text(json.dumps(golden) + "\n")
