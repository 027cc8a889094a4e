"""A task that needs memory, learnt by whole runs in lock step."""

import pytest

from replayforge.workers.learner.devices import Devices
from tests.support.parts import two_devices
from tests.toy_envs import memory_task


@pytest.mark.exhaustive
def test_the_memory_task_is_solved_on_two_devices_of_one_process(new_run, monkeypatch):
    monkeypatch.setattr(Devices, "claim", lambda spec, share: Devices(two_devices(), share))
    assert new_run("MemoryChain", **memory_task()).start().finish().final_return >= 0.9


@pytest.mark.exhaustive
def test_the_memory_task_is_out_of_reach_without_memory(new_run):
    run = new_run("MemoryChain", **memory_task(recurrent=False))
    assert abs(run.start().finish().final_return) < 0.3  # three standard errors
