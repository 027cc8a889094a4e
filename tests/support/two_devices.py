import os

import pytest

from benchmarks.lockstep import Run

os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # test processes run side by side

import tensorflow as tf

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture
def new_run(redis_url, tmp_path):
    """Makes a run on a toy environment or a registered one, with a tiny DQN by default."""
    runs = []

    def make(env_id, kwargs=None, frame_stack=1, **sections):
        env_id = env_id if "-v" in env_id else f"tests.toy_envs:{env_id}-v0"
        agent = {"type": "dqn", "network": {"hidden": [16]}} | sections.pop("agent", {})
        env = {"id": env_id, "kwargs": kwargs or {}, "frame_stack": frame_stack}
        document = {"stop": {"env_steps": 1000}, "evaluation": {"episodes": 2}} | sections
        runs.append(Run(redis_url, str(tmp_path), document | {"env": env, "agent": agent}))
        return runs[-1]

    yield make
    for run in runs:
        run.control.close()
