import pytest

from harness.lockstep import Run, RunFailed
from replayforge.datasets.ingest import ingest
from tests.support.dataset_samples import collect, npz


def test_the_probe_fails_a_run_whose_dataset_does_not_fit(tmp_path, redis_url):
    ingest(npz(tmp_path, collect("CartPole-v1").table()), str(tmp_path), "cart")
    document = {"env": {"id": "Acrobot-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 1000}}
    run = Run(redis_url, str(tmp_path), document | {"data": {"demonstrations": "cart"}})
    with pytest.raises(RunFailed, match=r"observations has shape \(30, 4\), but .* \(30, 6\)"):
        run.probe()
    run.control.close()
