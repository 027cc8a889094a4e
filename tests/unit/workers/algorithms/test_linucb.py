"""LinUCB's regressions, and the queue that feeds them."""

import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from harness import CHECKOUT
from replayforge.workers.replay.queue import BEFORE_ALL, WindowQueue
from replayforge.workers.replay.store import WindowShape
from replayforge.workers.replay.table import ReplicaShard
from replayforge.workers.runtime.errors import EnvironmentMismatch
from tests.support.agents import act, new_builder
from tests.support.parts import add, chunk_of, new_table, window_from

GOLDEN = json.loads((CHECKOUT / "tests/golden/tf_agents.json").read_text())


LINEAR = {"type": "neural_linucb", "network": {"hidden": []}, "encoder_updates": 0}


def linear_bandit(**options):
    """The algorithm, and a function that feeds it a batch."""
    builder = new_builder(LINEAR | options)
    bandit = builder.build().algorithm

    def feed(contexts, actions, rewards):
        rows = builder.blank_windows(len(contexts))
        rows["observation_0"][:, 0], rows["advances"][:] = contexts, True
        rows["action"][:, 1], rows["reward"][:, 1] = actions, rewards
        bandit.regression.update(bandit.regression.batch_sums(window_from(builder, rows)))

    return bandit, feed


def test_statistics_and_scores_agree_with_tf_agents():
    bandit, feed = linear_bandit(alpha=GOLDEN["alpha"], forgetting=GOLDEN["forgetting"])
    for batch in zip(GOLDEN["contexts"], GOLDEN["actions"], GOLDEN["rewards"], strict=False):
        feed(*batch)
    moments, contexts = bandit.regression.moments.numpy(), tf.constant(GOLDEN["contexts"][-1])
    means, widths = bandit.regression.predict(contexts)
    ours = {
        "gram": moments[:, :3, :3],
        "reward_sums": moments[:, :3, 3],
        "means": means,
        "bounds": means + GOLDEN["alpha"] * widths,
    }
    for name, value in ours.items():
        np.testing.assert_allclose(value, GOLDEN[name], atol=1e-5, err_msg=name)
    chosen = act(bandit.agent, contexts, exploring=True).action
    assert chosen.numpy().tolist() == GOLDEN["chosen"]


@pytest.mark.parametrize("ridge", [1, 1e-12])
def test_nearly_collinear_contexts_and_an_unplayed_arm_keep_scores_finite(ridge):
    bandit, feed = linear_bandit(ridge=ridge)
    rng = np.random.default_rng(0)
    for _ in range(10):
        scales = rng.uniform(500, 1000, (5000, 1))
        feed(
            scales * [1, 1, 2] + rng.normal(0, 1e-6, (5000, 3)),
            rng.integers(2, size=5000),
            scales[:, 0],
        )
    means, widths = (
        x.numpy() for x in bandit.regression.predict(tf.constant([[1.0, 1, 2], [1, -1, 0]]))
    )
    assert bandit.regression.moments.dtype == "float64"
    assert np.isfinite([means, widths]).all()
    assert means[0] == pytest.approx([1, 1, 0], abs=1e-3)
    assert (widths[0, :2] < 1e-3).all()
    assert widths[0, 2] == pytest.approx(np.sqrt(6 / ridge), rel=1e-4)


def test_matrices_that_would_not_fit_are_refused():
    with pytest.raises(EnvironmentMismatch, match="3 arms with 4096 features"):
        linear_bandit(network={"hidden": [4096]})


@given(
    lengths=st.lists(st.integers(1, 9), min_size=1, max_size=20),
    length=st.integers(1, 4),
    replicas=st.lists(st.integers(1, 3), min_size=2, max_size=2),
    restart_after=st.integers(0, 12),
)
def test_the_queue_gives_each_step_once_over_replicas_and_a_restart(
    lengths, length, replicas, restart_after
):
    rows = [
        {"position": position, "last": position == steps and number < len(lengths) - 1}
        for number, steps in enumerate(lengths)
        for position in range(steps + 1)
    ]
    shape, seen = WindowShape(1, length, 1, 1), []

    def learn(processes, cursor, most_calls):
        table = new_table(1000, shape)
        queues = [
            WindowQueue(table.store, shape, ReplicaShard(r, processes), cursor)
            for r in range(processes)
        ]
        for start in [*range(0, len(rows), 5), None]:
            chunk = None if start is None else chunk_of(rows[start : start + 5])
            add(table, chunk) if chunk else table.truncate_open_episodes()
            for queue in queues:
                queue.extend(table.store.steps, chunk.rows if chunk else 0)
            while queues[0].waiting and most_calls:
                most_calls, count = most_calls - 1, queues[0].waiting
                for windows in [queue.take(count, 1, (2, 2)) for queue in queues]:
                    trained = np.s_[..., 1 : 1 + length]
                    seen.extend(windows["id"][trained][windows["advances"][trained]].tolist())
        return queues[0].cursor

    learn(replicas[1], learn(replicas[0], BEFORE_ALL, restart_after), 1000)
    assert sorted(seen) == [index - 1 for index, row in enumerate(rows) if row["position"]]
