"""Action masks in whole runs. `Turns` fails on a forbidden action."""

import minari
import pytest

from replayforge.api_schema.sections import WrapperSpec
from replayforge.workers.envs.build import make_env
from replayforge.workers.evaluator.player import Player
from replayforge.workers.evaluator.recording import Recorder
from tests.support.odd_envs import TURNS_MASKS

ODD = "tests.support.odd_envs"


def test_a_run_that_trained_without_a_mask_resumes_without_it(new_flow_run):
    run = new_flow_run("Shapes", stop={"env_steps": 200}).start().finish()
    run.control.close()
    run.spec = run.spec.replace_at("env.wrappers", (WrapperSpec(**{"import": f"{ODD}:AllLegal"}),))
    run.spec = run.spec.replace_at("stop.env_steps", 300)
    run.open()
    updates = run.state.updates
    assert run.probe().environment.mask_source is None
    assert run.start().finish().state.updates > updates > 0
    assert not run.reports("noted")


def test_the_evaluator_the_policy_play_and_recording_obey_a_method(new_run, tmp_path):
    run = new_run(f"{ODD}:Turns-v0", agent={"gamma": 0}, stop={"env_steps": 600}).start().finish()
    assert run.final_return == 2 + 2 + 1 + 2
    assert run.policy().act(0, action_mask=[1, 0, 0])[0] == 0
    with pytest.raises(ValueError, match="action_mask is required"):
        run.policy().act(0)

    player = Player(run.artifacts.read(run.artifacts.policy("best")))
    with make_env(run.spec.env) as env:
        assert player.score(env, seed=0).total_reward == run.final_return
    Recorder(player).record(tmp_path, "turns-v0", episodes=5, seed=0, noise=1)
    for episode in minari.MinariDataset(tmp_path / "data"):
        assert episode.infos["action_mask"][:4].tolist() == TURNS_MASKS
        assert (episode.terminations.tolist(), episode.truncations.any()) == ([0, 0, 0, 1], False)
        assert episode.rewards.tolist() == episode.actions.tolist()
