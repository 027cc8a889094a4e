"""Batch statistics and unit weights, through the trainer."""

import numpy as np
import pytest

from tests.support.agents import CONTINUOUS, NO_XLA, new_builder, trainer_and_batches
from tests.support.parts import two_devices, values_of

SGD = {"optimizer": "sgd", "learning_rate": 0.05, "batch_size": 16}


def test_two_devices_make_the_update_of_one_and_weights_keep_their_length():
    results = []
    for strategy in (None, two_devices()):
        builder = new_builder(SGD | {"type": "xqc"}, CONTINUOUS, learner=NO_XLA)
        trainer, batches = trainer_and_batches(builder, strategy)
        start = values_of(trainer)
        trainer.train(batches, 0, 3)
        results.append(values_of(trainer))
    for name, value in results[0].items():
        np.testing.assert_allclose(results[1][name], value, atol=2e-5, err_msg=name)
    for name in ("critics/4", "policy/4"):
        assert np.abs(results[0][name] - start[name]).max() > 1e-4
        assert np.linalg.norm(results[0][name], axis=0) == pytest.approx(1, abs=1e-5)


def test_batch_statistics_leave_out_padding():
    network = {"hidden": [8], "normalization": "batch"}
    builder = new_builder(SGD | {"network": network}, replay={"sequence_length": 6}, learner=NO_XLA)
    trainer, batches = trainer_and_batches(builder)
    trainer.train(batches, 0, 1)
    is_real, seen = (
        batches.sampled["advances"][0, :, :6],
        batches.sampled["observation_0"][0, :, :6],
    )
    assert not is_real.all()
    values = values_of(trainer)
    assert values["q/2"] == pytest.approx(0.01 * seen[is_real].mean(axis=0), abs=1e-7)
    assert values["q/3"] == pytest.approx(0.99 + 0.01 * seen[is_real].var(axis=0), abs=1e-6)
