"""Mistakes in the `evaluation` section fail before any training."""

from contextlib import closing
from functools import partial

import pytest
from pydantic import ValidationError

from replayforge.api_schema.status import Role
from replayforge.workers.probe import evaluation_check
from replayforge.workers.probe.preflight import Preflight
from replayforge.workers.runtime.context import derive_seed
from replayforge.workers.runtime.errors import WorkerError
from tests.support.specs import resolve

SHOP = {"import": "tests.support.measured_envs:Shop"}


@pytest.fixture(autouse=True)
def _short_search(monkeypatch):
    monkeypatch.setattr(evaluation_check, "_SEARCH_STEPS", 100)


def probe(env=SHOP, **evaluation):
    """The resolved spec, and the warnings."""
    spec, warnings = resolve({"type": "dqn"}, env=env, evaluation=evaluation), []
    with closing(Preflight(spec, warnings.append)) as preflight:
        preflight.check_env(partial(derive_seed, 0, Role.PROBE))
    return preflight.spec, warnings


@pytest.mark.parametrize(
    ("evaluation", "cause"),
    [
        ({"info": {"cots": "sum"}}, r"'cots' never appears.*'cost', 'books.days', 'price \(€\)'\."),
        ({"info": {"note": "last"}}, "'note' is not one number, but 'open'"),
        ({"env_kwargs": {"prize": 2}}, "with evaluation.env_kwargs, .*argument 'prize'"),
        ({"env_kwargs": {"options": 4}}, r"env_kwargs, the action space is now Discrete\(4\)"),
        ({"env_kwargs": {"breaks_on": 1}}, "with evaluation.env_kwargs, .*the shelf broke"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(evaluation, cause):
    with pytest.raises(WorkerError, match=cause):
        probe(**evaluation)


def test_other_observations_are_refused():
    with pytest.raises(WorkerError, match=r"the observation space is now Discrete\(64\)"):
        probe({"id": "FrozenLake-v1"}, env_kwargs={"map_name": "8x8"})


def test_a_key_of_the_last_step_passes_and_is_not_refused_before_an_episode_ends():
    assert probe(info={"price (€)": "last", "books.days": "max"})[1] == []
    [warning] = probe(SHOP | {"kwargs": {"days": 500}}, info={"price (€)": "last"})[1]
    assert warning.reason == "info_unreadable" and "No episode ended" in warning.message


def test_held_out_episodes_keep_their_own_time_limit():
    spec, _ = probe({"id": "CartPole-v1"}, env_kwargs={"max_episode_steps": 900})
    assert spec.evaluation.max_episode_steps == 900 and spec.env.kwargs == {}


@pytest.mark.parametrize(
    ("evaluation", "cause"),
    [
        ({"info": {"cost": "sum"}, "metric": "cost"}, "one of return, success, info_cost"),
        ({"metric": "info_cost"}, "must be listed in evaluation.info"),
        ({"info": {"a\nb": "sum"}}, "printable"),
        ({"info": dict.fromkeys(map(str, range(33)), "sum")}, "at most 32"),
    ],
)
def test_a_spec_that_cannot_be_measured_is_invalid(evaluation, cause):
    with pytest.raises(ValidationError, match=cause):
        resolve(evaluation=evaluation)
