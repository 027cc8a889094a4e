import pytest

from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.envs.build import make_env
from replayforge.workers.runtime.errors import EnvironmentMismatch
from tests.support.collecting import check_env


def test_end_on_life_loss_needs_an_environment_with_lives():
    with pytest.raises(EnvironmentMismatch, match=r'needs info\["lives"\]'):
        check_env(id="tests.toy_envs:Count-v0", end_on_life_loss=True)


def test_the_pong_example_has_the_numbers_of_the_rainbow_paper(pytestconfig):
    text = (pytestconfig.rootpath / "examples/pong.yaml").read_text()
    spec = ExperimentSpec.model_validate(parse_document(text))
    agent, replay = spec.agent, spec.replay
    frames_per_update = 4 * agent.batch_size / replay.samples_per_insert
    assert (frames_per_update, frames_per_update * agent.target_every_updates) == (16, 32_000)
    assert (4 * replay.warmup_steps, replay.priority_exponent) == (80_000, 0.5)
    assert replay.importance_exponent.at(100_000_000 / 4) == pytest.approx(0.7)
    assert (agent.gamma, agent.n_step, agent.noisy_sigma, agent.reward_clip) == (0.99, 3, 0.5, 1)
    assert (agent.distribution.atoms, agent.epsilon.start, spec.env.frame_stack) == (51, 0, 4)
    with make_env(spec.env) as env:
        assert env.unwrapped.ale.getFloat("repeat_action_probability") == 0
        assert env.unwrapped.ale.getInt("max_num_frames_per_episode") == 108_000
