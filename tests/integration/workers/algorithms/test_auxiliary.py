import keras
import numpy as np
import pytest
import tensorflow as tf

import replayforge
from harness.lockstep import RunFailed
from replayforge.workers.learner.agent_builder import AgentBuilder
from tests.support.agents import NO_XLA, loss_of, new_builder, trainer_and_batches
from tests.support.parts import fixed_batches, follow, new_trainer, values_of, warm_up, window_from

SGD = {"optimizer": "sgd", "learning_rate": 0.1, "max_gradient_norm": None}


class Constant(replayforge.AuxiliaryLoss):
    """Each step costs `size` times one weight, and the regulariser is twice another."""

    def __init__(self, size):
        super().__init__()
        self.size = size
        self.in_loss, self.in_regularizer = keras.Variable(1.0), keras.Variable(1.0)

    def call(self, batch):
        return self.size * self.in_loss * tf.ones_like(batch.reward)

    def regularizer(self):
        return 2 * self.in_regularizer


class Reduced(replayforge.AuxiliaryLoss):
    def call(self, batch):
        return tf.reduce_mean(batch.values)


class Direction(replayforge.AuxiliaryLoss):
    """It is NaN where the observation does not change."""

    def call(self, batch):
        change = batch.next_observation - batch.observation
        return tf.reduce_sum(batch.features, -1) * change[:, 1] / tf.norm(change, axis=-1)


class Watcher(replayforge.AuxiliaryLoss):
    def call(self, batch):
        Watcher.seen = batch
        return batch.reward


def imported(name, **rest):
    return {"import": f"{__name__}:{name}", **rest}


def builder_with(run, loss):
    """Adds the loss after the probe, which would spend seconds on trying a user's code."""
    document = run.spec.model_dump(mode="json")
    document["agent"]["auxiliary"] = [loss]
    return AgentBuilder(type(run.spec).model_validate(document), run.environment)


def test_a_users_loss_is_weighted_like_the_td_loss_and_stays_out_of_priorities():
    results = []
    extras = [
        imported("Constant", kwargs={"size": 3}, coefficient=0.5),
        {"type": "reward", "coefficient": 0},
    ]
    for auxiliary in ([], extras):
        builder = new_builder(SGD | {"auxiliary": auxiliary}, learner=NO_XLA)
        trainer, batches = trainer_and_batches(builder)
        results.append((trainer.train(batches, 0, 1), values_of(trainer)))
    (plain, plain_weights), (extended, weights) = results
    assert extended.priorities == pytest.approx(plain.priorities)
    for name in ("q/0", "q/1", "q/2", "q/3"):  # so a coefficient of 0 changes nothing
        assert weights[name] == pytest.approx(plain_weights[name], abs=1e-7)
    assert weights["auxiliary/0"] == pytest.approx(1 - 0.1 * 0.5 * 3 * batches.weights[0].mean())
    assert weights["auxiliary/1"] == pytest.approx(1 - 0.1 * 0.5 * 2)
    assert extended.metrics["aux_Constant_loss"] == 3
    assert extended.metrics["aux_Constant_regularizer"] == 2


def test_a_loss_sees_one_step_even_when_the_target_looks_further(new_run):
    agent = {"n_step": 3, "reward_scale": 2, "reward_clip": 0.25}
    run = warm_up(new_run("Count", agent=agent))
    builder = builder_with(run, imported("Watcher"))
    rows = follow(run).table.sample(np.random.default_rng(0), 1, 16).windows
    loss_of(builder.build(), window_from(builder, {name: x[0] for name, x in rows.items()}))
    batch = Watcher.seen
    assert (batch.next_observation - batch.observation).numpy().tolist() == [[0, 1]] * 16
    assert batch.reward.numpy().tolist() == [0.5] * 16
    assert batch.action.numpy().argmax(axis=1).tolist() == rows["action"][0, :, 1].tolist()
    assert (batch.features.shape, batch.values.shape) == ((16, 16), (16, 2))


def test_the_prediction_error_falls_even_with_no_reward(new_run):
    agent = {"learning_rate": 3e-3, "auxiliary": [{"type": "observation_change"}]}
    run = warm_up(new_run("CartPole-v1", agent=agent, learner=NO_XLA))
    trainer = new_trainer(run)
    batches = fixed_batches(run, trainer)
    batches.sampled["reward"][:] = 0
    errors = [
        trainer.train(batches, 32 * call, 32).metrics["aux_observation_change_loss"]
        for call in range(10)
    ]
    assert errors[-1].mean() < errors[0][0] / 50


def test_a_loss_shapes_the_q_network_and_never_sees_padding(new_run):
    run = warm_up(new_run("Count", agent={"type": "r2d2"}))
    builder = builder_with(run, imported("Direction"))
    agent = builder.build()
    rows = follow(run).table.sample(np.random.default_rng(0), 1, 4).windows
    window = window_from(builder, {name: column[0] for name, column in rows.items()})
    with tf.GradientTape() as tape:
        steps = loss_of(agent, window).metrics["aux_Direction_loss"]
    slope = tape.gradient(steps, agent.algorithm.head.weights[0].value).numpy()
    assert not window.valid().numpy().all()
    assert np.isfinite(slope).all()
    assert slope.any()


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (imported("Reduced"), "must give one loss per step"),
        (imported("Constant"), "missing 1 required positional argument: 'size'"),
        (
            {"import": "json.decoder:scanstring"},
            "is neither a subclass of replayforge.AuxiliaryLoss",
        ),
        ({"import": "no_such_module:Loss"}, "No module named"),
    ],
)
def test_a_faulty_loss_is_named_with_its_cause(new_run, loss, cause):
    with pytest.raises(RunFailed, match=rf"probe-0: agent\.auxiliary\.0.*{cause}"):
        new_run("Count", agent={"auxiliary": [loss]}).probe()
