"""Windows of the rows that a real actor has sent."""

import pytest
import tensorflow as tf

from replayforge.api_schema.agents.q_learning import DqnOptions
from replayforge.workers.ops.window import Window
from replayforge.workers.replay.store import WindowShape
from tests.support.parts import follow, items, warm_up


@pytest.mark.parametrize(
    ("ending", "discounts"),
    [
        ("truncated", [0.125, 0.125, 0.25, 0.5]),
        ("terminated", [0.125, 0, 0, 0]),
        ("both", [0.125, 0, 0, 0]),
    ],
)
def test_n_step_returns_stop_at_the_episodes_end(new_run, ending, discounts):
    run = new_run(
        "Count",
        {"lengths": [4], "ending": ending},
        agent={"n_step": 3},
        actors={"envs": 1},
        replay={"warmup_steps": 8},
    )
    table = follow(warm_up(run)).table
    shape = WindowShape.of(run.spec)
    rows = tf.nest.map_structure(tf.constant, table.store.windows(items(table), shape))
    window = Window(rows, shape, DqnOptions(type="dqn", gamma=0.5))
    assert window.reward.numpy().tolist() == [1.75, 1.75, 1.5, 1] * 2
    assert window.discount.numpy().tolist() == discounts * 2
    assert window.frames(3, 1)[0][:4, 0].numpy().tolist() == [[0, 3], [0, 4], [0, 4], [0, 4]]
