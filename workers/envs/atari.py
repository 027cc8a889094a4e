"""Gymnasium's Atari preprocessing, with the same results and less work for each frame.

ALE's own vector environment is no substitute: it begins a game with 0 to 29 no-ops, not 1 to 30,
and leaves them out of the limit on frames.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import AtariPreprocessing, OrderEnforcing


def preprocess_atari(env: gymnasium.Env) -> gymnasium.Env:
    """Gymnasium's wrapper itself is used where the game has a user's code, or analog actions."""
    game = env.env if type(env) is OrderEnforcing else env
    is_ales_own = f"{type(game).__module__}:{type(game).__name__}" == "ale_py.env:AtariEnv"
    if is_ales_own and isinstance(env.action_space, gymnasium.spaces.Discrete):
        return _DirectPreprocessing(env)
    return AtariPreprocessing(env)


class _DirectPreprocessing(AtariPreprocessing):
    """Steps the emulator directly, since the game's `step` copies out an unused colour screen."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        import cv2  # like ale_py, from the `atari` extra
        from ale_py import Action

        game: Any = env.unwrapped
        self._actions = [getattr(Action, name) for name in game.get_action_meanings()]
        self._shrink = lambda x: cv2.resize(x, self.screen_size, interpolation=cv2.INTER_AREA)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        ale, screens, reward = self.ale, self.obs_buffer, 0.0
        for frames_left in reversed(range(self.frame_skip)):
            reward += ale.act(self._actions[action], 1.0)
            terminated, truncated = ale.game_over(with_truncation=False), ale.game_truncated()
            if terminated or truncated:
                break
            if frames_left < 2:
                ale.getScreenGrayscale(screens[frames_left])
        info = {
            "lives": ale.lives(),
            "episode_frame_number": ale.getEpisodeFrameNumber(),
            "frame_number": ale.getFrameNumber(),
        }
        brightest = np.maximum(screens[0], screens[1], out=screens[0])
        return self._shrink(brightest), reward, terminated, truncated, info

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """Names Gymnasium's wrapper, so that a recorded dataset needs no Replayforge."""
        if spec := super().spec:
            own, name = spec.additional_wrappers[-1], AtariPreprocessing.__name__
            own.name, own.entry_point = name, f"{AtariPreprocessing.__module__}:{name}"
        return spec
