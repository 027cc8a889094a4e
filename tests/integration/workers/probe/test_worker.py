"""The probe's findings reach the controller."""

import pytest

from harness.lockstep import RunFailed
from replayforge.api_schema.sections import EnvSpec


def test_it_reports_the_spec_with_the_defaults_that_it_found(new_run):
    run = new_run("CartPole-v1", agent={"type": "c51"}).probe()
    assert run.spec.evaluation.max_episode_steps == 500


def test_ranking_by_success_fails_if_the_environment_does_not_report_it(new_run):
    with pytest.raises(RunFailed, match=r"probe-0: evaluation\.metric is success"):
        new_run("Count", evaluation={"metric": "success"}).probe()


def test_a_wrapper_whose_statistics_no_export_would_hold_brings_a_warning(new_run):
    run = new_run("Count")
    wrappers = [{"import": "gymnasium.wrappers:NormalizeObservation"}]
    run.spec = run.spec.replace(env=EnvSpec(id="CartPole-v1", wrappers=wrappers))
    assert [note.reason for note in run.probe().reports("noted")] == ["stateful_wrapper"]
