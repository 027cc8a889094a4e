"""`env.preprocessing: atari` against Gymnasium's wrapper, frame by frame."""

import gymnasium
import numpy as np
import pytest
from ale_py.env import AtariEnv
from gymnasium.wrappers import AtariPreprocessing

from replayforge.api_schema.sections import EnvSpec
from replayforge.workers.envs.build import make_env


class PaidGame(AtariEnv):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 1.0, *rest


@pytest.mark.parametrize(
    ("game", "kwargs", "steps", "flags"),
    [
        ("Breakout", {}, 400, (True, False)),  # with sticky actions, and lives
        (
            "Pong",
            {"max_num_frames_per_episode": 301, "full_action_space": True},
            250,
            (False, True),
        ),
        pytest.param("Krull", {}, 2500, (True, False), marks=pytest.mark.exhaustive),
    ],
)
def test_every_result_is_that_of_gymnasiums_wrapper(game, kwargs, steps, flags):
    env_id, rng = f"ALE/{game}-v5", np.random.default_rng(0)
    ours = make_env(EnvSpec(id=env_id, preprocessing="atari", kwargs=kwargs))
    theirs = AtariPreprocessing(
        gymnasium.make(env_id, frameskip=1, disable_env_checker=True, **kwargs)
    )
    assert type(ours) is not AtariPreprocessing
    assert ours.spec.additional_wrappers == theirs.spec.additional_wrappers
    np.testing.assert_equal(ours.reset(seed=0), theirs.reset(seed=0))
    results = []
    for action in rng.integers(ours.action_space.n, size=steps).tolist():
        results.append(ours.step(action))
        np.testing.assert_equal(results[-1], theirs.step(action))
        if any(results[-1][2:4]):
            np.testing.assert_equal(ours.reset(), theirs.reset())
    assert len({(result[1], result[4]["lives"]) for result in results}) > 1  # a score or a life
    assert flags in {result[2:4] for result in results}


def test_a_users_own_step_is_not_passed_over():
    kwargs = {"game": "pong", "frameskip": 1}
    spec = {"import": f"{__name__}:PaidGame", "preprocessing": "atari", "kwargs": kwargs}
    env = make_env(EnvSpec.model_validate(spec))
    env.reset(seed=0)
    assert env.step(0)[1] == 4
