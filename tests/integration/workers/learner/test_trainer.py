import numpy as np
import pytest
import tensorflow as tf

from harness.lockstep import RunFailed
from tests.support.agents import NO_XLA, new_builder, trainer_and_batches
from tests.support.parts import assign, values_of

PLAIN_SGD = {"optimizer": "sgd", "learning_rate": 0.1, "max_gradient_norm": None}


def assert_same(first, second, tolerance=0.0):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], 0, tolerance, err_msg=name)


def test_weights_scale_the_update_but_not_the_priorities_or_the_penalty():
    trainer, batches = trainer_and_batches(new_builder(PLAIN_SGD | {"l2": 0.25}, learner=NO_XLA))
    start = values_of(trainer)

    def update_with(weight):
        assign(trainer, start)
        batches.weights[:] = weight
        priorities = trainer.train(batches, 0, 1).priorities
        return priorities, {name: value - start[name] for name, value in values_of(trainer).items()}

    (priorities, whole), (same, tenth), (_, penalty) = (update_with(w) for w in (1, 0.1, 0))
    assert priorities.tolist() == same.tolist()
    assert penalty["q/0"] == pytest.approx(-0.1 * 2 * 0.25 * start["q/0"], abs=1e-6)
    assert not penalty["q/1"].any()  # a bias
    assert np.abs(whole["q/1"]).max() > 1e-4
    assert tenth["q/1"] == pytest.approx(whole["q/1"] / 10, abs=1e-7)


@pytest.fixture(scope="module")
def compiled_rainbow():
    agent = {"type": "rainbow", "target_every_updates": 3}
    trainer, batches = trainer_and_batches(new_builder(agent))
    return trainer, batches, values_of(trainer)


@pytest.fixture
def rainbow(compiled_rainbow):
    """The shared trainer at its initial weights, and a copy of its batches."""
    trainer, batches, initial = compiled_rainbow
    assign(trainer, initial)
    return trainer, tf.nest.map_structure(np.copy, batches)


def test_how_updates_are_grouped_into_calls_changes_nothing(rainbow):
    trainer, batches = rainbow
    start = values_of(trainer)
    together = trainer.train(batches, 0, 5)
    expected = values_of(trainer)
    assign(trainer, start)
    for update in range(5):
        ahead = tf.nest.map_structure(lambda x, by=update: np.roll(x, -by, axis=0), batches)
        alone = trainer.train(ahead, update, 1)
        assert alone.priorities[0].tolist() == together.priorities[update].tolist()
        now = values_of(trainer)
        assert (now["target_q/0"] == now["q/0"]).all() == (update == 2)
        assert (now["target_q/0"] == start["q/0"]).all() == (update < 2)
    assert_same(values_of(trainer), expected)


def test_an_update_with_one_nan_changes_no_weight(rainbow):
    trainer, batches = rainbow
    trainer.train(batches, 0, 1)
    before = values_of(trainer)
    batches.sampled["observation_0"][0, 3, 0, 1] = np.nan
    outcome = trainer.train(batches, 1, 1)  # the target is not due to move
    assert np.isnan(outcome.metrics["q_gradient_norm"]).all()
    after = values_of(trainer)
    assert np.isfinite(after.pop("support/0")).all()  # it follows the targets, which had no NaN
    assert_same(after, {name: before[name] for name in before.keys() - {"support/0"}})


def test_a_run_that_diverges_says_so_and_stores_no_nan(new_run):
    agent = PLAIN_SGD | {"learning_rate": 1e12, "loss": "squared"}
    run = new_run("Shapes", agent=agent, learner=NO_XLA)
    with pytest.raises(RunFailed, match=r"lower agent\.learning_rate") as raised:
        run.start().finish()
    assert (raised.value.failure.reason, raised.value.failure.retry) == ("diverged", False)
    assert run.artifacts.checkpoints() == []
