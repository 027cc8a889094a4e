"""The child process that tries a device before the learner uses it."""

import pytest

from replayforge.workers.learner import gpus


@pytest.mark.exhaustive
def test_the_smoke_test_passes_on_a_device_that_works_and_names_one_that_does_not():
    assert gpus.smoke_test("CPU:0") is None
    assert "GPU:99" in gpus.smoke_test("GPU:99")
