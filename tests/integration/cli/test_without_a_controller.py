"""Commands that read and change stored runs while no controller is running."""

import os

import pytest

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.cli import commands
from replayforge.service.controller import idle_context
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings

SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}


def stored(**fields):
    with idle_context(Settings()) as context:
        return context.store.add(Record(spec=ExperimentSpec.model_validate(SPEC), **fields)).id


@pytest.mark.parametrize("state", ["queued", "running", "succeeded"])
@pytest.mark.parametrize("command", ["none", "dead", "alive"])
def test_status_says_when_nothing_attends_to_a_run(tmp_path, monkeypatch, capsys, state, command):
    monkeypatch.setenv("REPLAYFORGE_DATA_DIR", str(tmp_path))
    processes = {
        "none": None,
        "dead": ProcessRef(os.getpid(), -1),
        "alive": ProcessRef.of(os.getpid()),
    }
    commands.status(stored(state=state, command=processes[command]), as_json=True)
    is_said = "No controller is running" in capsys.readouterr().err
    assert is_said == (state != "succeeded" and command != "alive")


def test_a_delete_that_cannot_erase_the_files_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAYFORGE_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("REPLAYFORGE_ARTIFACTS_URL", "misspelt://bucket")
    with pytest.raises(OSError, match="misspelt"):
        commands.delete(stored(state="failed"), as_json=False)
