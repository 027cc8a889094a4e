"""What `validate` prints."""

import json
import os

import pytest

from replayforge.api_schema.parsing.documents import parse_document
from replayforge.cli.app import app

SPEC = """
env: {id: CartPole-v1}
agent: {type: dqn, network: {hidden: [8]}}
stop: {env_steps: 5000}
"""


@pytest.fixture
def validate(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # the command hides the GPUs
    (path := tmp_path / "spec.yaml").write_text(SPEC)

    def call(*options):
        app(["validate", str(path), *options], standalone_mode=False)
        return capfd.readouterr().out

    return call


def test_the_findings_come_first_and_the_spec_only_on_request(validate):
    findings = validate().splitlines()
    assert findings[0] == "The spec is valid: dqn on CartPole-v1"
    topics = [line.partition(":")[0] for line in findings[1:]]
    assert topics == ["Observations", "Actions", "Trained weights", "Memory"]
    assert findings[2:4] == ["Actions: Discrete(2)", f"Trained weights: {5 * 8 + 9 * 2}"]

    with_spec = validate("--show-spec")
    assert with_spec.splitlines()[:4] == [f"# {line}" for line in findings[:4]]
    printed = json.loads(validate("--json"))
    assert parse_document(with_spec) == printed["spec"]
    assert set(printed) == {
        "name",
        "spec",
        "agent_choice",
        "spaces",
        "weights",
        "memory",
        "warnings",
        "not_checked",
    }


def test_spec_only_prints_the_spec_and_says_what_it_skipped(validate):
    printed = validate("--spec-only", "--set", "env.id=not_installed:Maze-v0")
    assert printed.splitlines()[1].startswith("# Not checked: the environment")
    assert parse_document(printed)["env"]["id"] == "not_installed:Maze-v0"
