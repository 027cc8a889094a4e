"""A user's Keras layers train as Keras defines them, and act as they do for inference."""

import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from keras.src.backend.tensorflow import rnn

from replayforge.policy.policy import act_with_values
from replayforge.protocol.artifacts import unpack
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.exporter import Exporter
from tests.support import keras_parts
from tests.support.agents import NO_XLA, install_plugins
from tests.support.parts import (
    assign,
    fixed_batches,
    new_trainer,
    trained_algorithm,
    two_devices,
    values_of,
    warm_up,
)

PARTS = "tests.support.keras_parts"
SGD = {"optimizer": "sgd", "learning_rate": 0.1, "max_gradient_norm": None, "batch_size": 16}
SHORT = {"stop": {"env_steps": 200}, "replay": {"warmup_steps": 100}}


def warmed(new_run, env, agent, encoder=None, recurrent=None, **sections):
    """The probe sees a built-in network, since trying a user's would take seconds."""
    run = warm_up(new_run(env, agent=SGD | agent, **SHORT | sections))
    document = run.spec.model_dump(mode="json")
    document["agent"]["network"]["encoder"] = encoder and {"import": f"{PARTS}:{encoder}"}
    del document["agent"]["network"]["normalize_observations"]  # its default follows the encoder
    if recurrent:
        document["agent"]["network"]["recurrent"] = recurrent
    run.spec = type(run.spec).model_validate(document)
    return run


def user_layer(torso):
    return torso.encoder.layers()[0]


def test_a_plugins_updates_are_those_of_keras_fit(new_run, tmp_path, monkeypatch):
    install_plugins(tmp_path, monkeypatch, fit=f"{PARTS}:Regression")
    raw = {"type": "lab.fit", "reward_scale": 1, "network": {"normalize_observations": False}}
    run = warm_up(new_run("Shapes", agent=SGD | raw, learner=NO_XLA, **SHORT))
    trainer = new_trainer(run)
    batches, start = fixed_batches(run, trainer), values_of(trainer)
    batches.weights[:] = 1
    body = trainer.agent.networks["body"]
    observations = batches.sampled["observation_0"][:3, :, 0]
    model = keras_parts.everything()
    model(observations[0])
    model.set_weights([weight.numpy() for weight in body.weights])
    model.compile(keras.optimizers.SGD(0.1), lambda y, out: tf.square(out[:, 0] - y))
    losses = trainer.train(batches, 0, 3).metrics["loss"]

    for update, rows in enumerate(observations):
        model.reset_metrics()
        loss = model.train_on_batch(rows, batches.sampled["reward"][update, :, 1])
        assert losses[update] == pytest.approx(loss, rel=1e-4)
    for ours, theirs in zip(body.weights, model.weights, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-3, 1e-5, err_msg=ours.path)
    for name, value in values_of(trainer).items():
        if name.startswith(("target_", "bystander")):
            np.testing.assert_array_equal(value, start[name], name)


def test_dropout_follows_from_the_update_and_only_the_trained_steps_train(new_run):
    run = warmed(new_run, "Shapes", {"double": True, "target_every_updates": 3}, "Counters")
    trainer = new_trainer(run)
    batches, layer = fixed_batches(run, trainer), user_layer(trainer.agent.torso)
    trainer.train(batches, 0, 1)
    first, saved = values_of(trainer), values_of(trainer)
    assert set(layer.dropped.numpy()) == {0, np.float32(1 / 0.75)}
    assert np.mean(layer.dropped.numpy() == 0) == pytest.approx(0.25, abs=0.05)
    seen = batches.sampled["observation_0"][0, :, 0] + 100
    assert layer.norm.moving_mean.numpy() == pytest.approx(seen.mean(axis=0))
    draws = layer.dropped.numpy(), layer.unseeded.numpy()
    trainer.train(batches, 1, 2)
    assert (layer.dropped.numpy() != draws[0]).mean() > 0.2 and layer.unseeded.numpy() != draws[1]
    target = user_layer(trainer.agent.target_torso)
    assert [int(x.numpy()) for x in (layer.calls, target.calls, target.count)] == [3, 3, 3]

    expected = values_of(trainer)
    assign(trainer, saved)  # all that a checkpoint holds
    trainer.train(batches, 1, 2)
    np.testing.assert_equal(values_of(trainer), expected)

    assign(trainer, first)
    batches.sampled["observation_0"][0, 3, 0, 1] = np.nan
    trainer.train(batches, 1, 1)
    layer.count.assign(1)
    np.testing.assert_equal(values_of(trainer), first)


def test_a_cell_trains_and_batch_statistics_see_no_padding(new_run):
    cell = {"import": f"{PARTS}:PenalisedCell", "units": 4, "state_size": 8}
    cell["kwargs"] = {"dropout": 0.5, "recurrent_dropout": 0.5}
    agent = {"network": {"hidden": [8], "recurrent": {"units": 4}}}
    replay = {"warmup_steps": 100, "sequence_length": 11, "burn_in": 2}
    run = warmed(new_run, "Count", agent, "Counters", cell, replay=replay)
    trainer = new_trainer(run)
    batches, start = fixed_batches(run, trainer), values_of(trainer)
    torso = trainer.agent.torso
    first = trainer.train(batches, 0, 1)
    # Each window is a whole episode, of the rows 0 to 5, and then padding.
    assert user_layer(torso).norm.moving_mean.numpy()[1] == pytest.approx(100 + 2.5)
    assert user_layer(torso).calls.numpy() == 1
    [idle] = [x.idle for x in torso.layers() if isinstance(x, keras_parts.PenalisedCell)]
    assert idle.numpy() == pytest.approx(1 - 0.1 * 3)
    assign(trainer, start)
    assert np.abs(trainer.train(batches, 1, 1).priorities - first.priorities).max() > 1e-3


def test_replicas_draw_apart_and_share_their_batch_statistics(new_run):
    run = warmed(new_run, "Shapes", {}, "Counters")
    trainer = new_trainer(run, two_devices())
    batches, layer = fixed_batches(run, trainer), user_layer(trainer.agent.torso)
    trainer.train(batches, 0, 1)
    for variable in trainer.variables().values():
        np.testing.assert_array_equal(*two_devices().experimental_local_results(variable.value))
    seen = batches.sampled["observation_0"][0, :, 0] + 100
    assert layer.norm.moving_mean.numpy() == pytest.approx(seen.mean(axis=0))
    assert np.mean(layer.dropped.numpy() == 0) == pytest.approx(0.25**2, abs=0.03)


def test_with_synchronized_batch_statistics_two_replicas_match_one(new_run):
    run = warmed(new_run, "Shapes", {}, "everything", learner=NO_XLA)
    run.spec = run.spec.replace_at("agent.network.encoder.kwargs", {"synchronized": True})
    one, two = new_trainer(run), new_trainer(run, two_devices())
    batches = fixed_batches(run, one)
    assign(two, values_of(one))
    for trainer in (one, two):
        trainer.train(batches, 0, 3)
    for name, value in values_of(two).items():
        np.testing.assert_allclose(value, values_of(one)[name], 1e-3, 1e-5, err_msg=name)


def test_the_exported_policy_has_the_trained_statistics_and_constraints(new_run):
    network = {"hidden": [8], "encoder": {"import": f"{PARTS}:everything"}}
    run = new_run("Shapes", agent={"network": network}, **SHORT).start().finish()
    assert run.reports("noted") == []
    algorithm = trained_algorithm(run)
    encoder = user_layer(algorithm.agent.torso)
    norm, constrained = encoder.layers[:2]
    assert np.abs(norm.moving_variance.numpy() - 1).min() > 0.1
    files = unpack(run.artifacts.read(run.artifacts.policy("latest")))
    exported = safetensors.numpy.load(files["weights.safetensors"]).values()
    [kernel] = [x for x in exported if x.shape == constrained.kernel.shape]
    assert kernel.min() >= 0 and kernel.max() > 0

    observation = np.full(norm.moving_mean.shape, 0.5, np.float32)
    plain = keras_parts.everything()
    plain(observation[None])
    plain.set_weights(encoder.get_weights())
    scaled = algorithm.head(plain(observation[None], training=False), None)[0, :, 0]
    expected = algorithm.in_reward_units(scaled)
    answer = act_with_values(run.policy("latest"), observation, None, None, None)
    assert answer.values == pytest.approx(expected.numpy(), abs=1e-5)


def test_recurrent_layers_never_take_the_cudnn_kernel(new_run, monkeypatch):
    monkeypatch.setattr(rnn, "_is_gpu_available", lambda: True)  # all that Keras asks
    plain = keras_parts.recurrent_layers()
    plain.build([None, 2, 3])
    graph = tf.function(plain).get_concrete_function(tf.TensorSpec([1, 2, 3])).graph
    assert "CudnnRNNV3" in {operation.type for operation in graph.get_operations()}

    run = warmed(new_run, "Shapes", {}, "recurrent_layers", frame_stack=2)
    exporter = Exporter(AgentBuilder(run.spec, run.environment))
    assert not any("Cudnn" in operation for operation in exporter.operations)
    trainer = new_trainer(run)
    assert np.isfinite(trainer.train(fixed_batches(run, trainer), 0, 1).metrics["loss"]).all()
