import numpy as np
import pytest
import tensorflow as tf

from replayforge.api_schema.status import Role
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.ops.losses import aggregate, window_priorities
from tests.support.agents import NO_XLA, loss_of
from tests.support.parts import follow, items, window_from

# So the actor's weights are the initial ones.
FROZEN = {"optimizer": "sgd", "learning_rate": 1e-30, "reward_scale": 1}


def recurrent_run(new_run, cell, burn_in, **sections):
    network = {"hidden": [8], "recurrent": {"cell": cell, "units": 8, "sees_reward": True}}
    network["normalize_observations"] = False
    return new_run(
        "Count",
        {"lengths": [1, 3, 20]},
        agent=FROZEN | {"n_step": 2, "batch_size": 4, "network": network, "epsilon": 0.5},
        actors={"envs": 2},
        learner=NO_XLA,
        replay={
            "warmup_steps": 0,
            "sequence_length": 8,
            "burn_in": burn_in,
            "samples_per_insert": 2,
        },
        **sections,
    )


@pytest.mark.parametrize(
    ("cell", "burn_in", "frame_stack"),
    [
        ("lstm", 4, 1),
        ("gru", 0, 3),
        pytest.param("lstm", 0, 1, marks=pytest.mark.exhaustive),
        pytest.param("gru", 4, 1, marks=pytest.mark.exhaustive),
    ],
)
def test_the_learners_unroll_retraces_the_actors_steps(new_run, cell, burn_in, frame_stack):
    run = recurrent_run(new_run, cell, burn_in, frame_stack=frame_stack).start()
    run.until(lambda state: state.env_steps >= 150)
    del run.workers[Role.LEARNER, 0]
    table = follow(run).table
    builder, store, ids = AgentBuilder(run.spec, run.environment), table.store, items(table)
    agent = builder.build()
    rows = store.windows(ids, builder.shape)
    window = window_from(builder, rows)
    valid = window.valid().numpy().reshape(len(ids), 8)
    assert {1, 3, 8} <= set(valid.sum(axis=1).tolist())  # short episodes train too
    assert not rows["state"][rows["first"][:, 0]].any()

    # The cell's output at a step leads the state that the actor stored with the next row.
    features = agent.torso.unroll(window)
    outputs = features(0).numpy().reshape(len(ids), 8, -1)[..., :8]
    following = ids
    for step in range(8):
        following = store.get("next", following)
        stored = store.get("state", following)[valid[:, step], :8]
        assert np.abs(stored).max() > 0.01
        assert outputs[valid[:, step], step] == pytest.approx(stored, abs=1e-5)

    # Looking past an episode's end gives the features of its last observation.
    ends_next = (window.valid() & ~window.valid(1)).numpy()
    assert features(2).numpy()[ends_next] == pytest.approx(features(1).numpy()[ends_next])

    def loss_and_priorities(rows):
        window = window_from(builder, rows)
        loss = loss_of(agent, window)
        steps, errors = (tf.reshape(x, valid.shape) for x in (loss.steps, loss.errors))
        total = aggregate(steps, tf.constant(valid), tf.ones(len(ids)), len(ids))
        return [float(total), *window_priorities(errors, valid).numpy()]

    padding = np.pad(~rows["advances"][:, burn_in:], [(0, 0), (burn_in + 1, 0)])
    unused = np.pad(padding, [(0, 0), (1, 0)])[:, :-1] & padding  # none bootstraps from these
    scrambled = rows | {
        "action": np.where(unused, 1 - rows["action"], rows["action"]),
        "reward": np.where(unused, np.float32(77), rows["reward"]),
    }
    assert loss_and_priorities(scrambled) == pytest.approx(loss_and_priorities(rows))


def test_no_gradient_reaches_the_burn_in(new_run):
    run = recurrent_run(new_run, "lstm", burn_in=4).probe()
    builder = AgentBuilder(run.spec, run.environment)
    torso = builder.build().torso
    rows = {name: tf.ones_like(column) for name, column in builder.blank_windows(1).items()}
    with tf.GradientTape() as tape:
        tape.watch(rows["observation_0"])
        last_step = torso.unroll(builder.window(rows))(0)[-1]
    reached = tape.gradient(last_step, rows["observation_0"]).numpy()[0].any(axis=-1)
    assert reached.tolist() == [False] * 4 + [True] * 8 + [False] * 2
