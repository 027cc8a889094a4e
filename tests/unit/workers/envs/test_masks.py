"""The ways in which an environment gives its action mask. `Turns` fails on a forbidden action."""

import minari
import numpy as np
import pytest

from harness.lockstep import RunFailed
from replayforge.api_schema.sections import WrapperSpec
from replayforge.policy import codec
from replayforge.workers.envs.build import make_env
from replayforge.workers.evaluator.player import Player
from replayforge.workers.evaluator.recording import Recorder
from tests.support.parts import warm_up

ODD = "tests.support.odd_envs"
TURNS = f"{ODD}:Turns-v0"
MASKS = [[False, True, True], [True, False, True], [True, True, False], [False, True, True]]


@pytest.fixture
def turns(new_run):
    def make(*wrappers, env_id=TURNS, **kwargs):
        run = new_run(env_id, kwargs, actors={"envs": 1}, replay={"warmup_steps": 40})
        specs = tuple(map(WrapperSpec.model_validate, wrappers))
        run.spec = run.spec.replace_at("env.wrappers", specs)
        return run

    return make


def wrapper(name, /, **kwargs):
    return {"import": name if ":" in name else f"{ODD}:{name}", "kwargs": kwargs}


@pytest.mark.parametrize(
    ("settings", "wrappers", "source"),
    [
        ({}, [], "method"),
        ({"via": "action_mask"}, [], "method"),
        ({"via": None, "env_id": f"{ODD}:TurnsWithProperty-v0"}, [], "method"),
        ({"via": "info"}, [], "info"),
        ({"via": "observation"}, [], "observation"),
        ({}, [wrapper("AsInt"), wrapper("gymnasium.wrappers:FlattenObservation")], "method"),
        ({"via": None}, [wrapper("Masker", name="legal"), wrapper("AsInt")], "method"),
    ],
)
def test_a_mask_is_found_obeyed_and_stored(turns, settings, wrappers, source):
    run = warm_up(turns(*wrappers, **settings))
    assert run.environment.mask_source == source
    assert run.rows()["action_mask"][:4].tolist() == MASKS


@pytest.mark.parametrize("via", ["action_masks", "info", "observation"])
def test_a_wrapper_that_changes_the_actions_needs_a_mask_of_its_own(turns, via):
    with pytest.raises(RunFailed, match="the wrapper Reversed changes the actions"):
        turns(wrapper("Reversed"), via=via).probe()
    rows = warm_up(turns(wrapper("ReversedWithMask"), via=via)).rows()
    assert rows["action_mask"][:4, ::-1].tolist() == MASKS


def test_a_wrapper_may_not_hide_the_mask(turns):
    run = turns(wrapper("gymnasium.wrappers:FlattenObservation"), via="observation")
    with pytest.raises(RunFailed, match="FlattenObservation takes action_masks out"):
        run.probe()


def test_a_truncated_episode_with_no_last_mask_bootstraps_with_the_one_before(turns):
    rows = warm_up(turns(ending="truncated")).rows()
    assert rows["action_mask"][:5].tolist() == [*MASKS, MASKS[-1]]
    assert (rows["last"][4], rows["terminal"][4]) == (True, False)


def test_a_mask_meant_for_logits_is_not_read_in_reverse(turns):
    with pytest.raises(codec.InputError, match="holds -inf, but should be 1 where legal"):
        codec.encode_mask(turns().probe().environment, 0, [0, -np.inf, 0])


def test_a_run_that_trained_without_a_mask_resumes_without_it(new_run):
    run = new_run("Shapes", stop={"env_steps": 200}).start().finish()
    run.control.close()
    run.spec = run.spec.replace_at("env.wrappers", (WrapperSpec(**wrapper("AllLegal")),))
    run.spec = run.spec.replace_at("stop.env_steps", 300)
    run.open()
    updates = run.state.updates
    assert run.probe().environment.mask_source is None
    assert run.start().finish().state.updates > updates > 0
    assert not run.reports("noted")


def test_the_evaluator_the_policy_play_and_recording_obey_a_method(new_run, tmp_path):
    run = new_run(TURNS, agent={"gamma": 0}, stop={"env_steps": 600}).start().finish()
    assert run.final_return == 2 + 2 + 1 + 2
    assert run.policy().act(0, action_mask=[1, 0, 0])[0] == 0
    with pytest.raises(ValueError, match="action_mask is required"):
        run.policy().act(0)

    player = Player(run.artifacts.read(run.artifacts.policy("best")))
    with make_env(run.spec.env) as env:
        assert player.score(env, seed=0).total_reward == run.final_return
    Recorder(player).record(tmp_path, "turns-v0", episodes=5, seed=0, noise=1)
    for episode in minari.MinariDataset(tmp_path / "data"):
        assert episode.infos["action_mask"][:4].tolist() == MASKS
