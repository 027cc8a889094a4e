"""The specs whose memory is measured, and the environment and encoder that they name."""

from typing import Any

import gymnasium
import numpy as np

_UPDATES = 12
_CARTPOLE, _PENDULUM = {"id": "CartPole-v1"}, {"id": "Pendulum-v1"}


class Noise(gymnasium.Env):
    """Random images, which do not compress."""

    def __init__(self, shape: list[int], continuous: bool = False) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, tuple(shape), np.uint8)
        self.action_space = (
            gymnasium.spaces.Box(-1, 1, (4,)) if continuous else gymnasium.spaces.Discrete(18)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._image(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        return self._image(), self.np_random.random(), False, False, {}

    def _image(self) -> np.ndarray:
        return self.np_random.integers(256, size=self.observation_space.shape, dtype=np.uint8)


def encoder(widths: list[int]) -> Any:
    import keras  # actors import this module too

    return keras.Sequential([keras.layers.Dense(width, "relu") for width in widths])


def _images(*shape: int, stack: int, continuous: bool = False) -> dict[str, Any]:
    kwargs = {"shape": shape, "continuous": continuous}
    return {"id": f"{__name__}:Noise-v0", "kwargs": kwargs, "frame_stack": stack}


def _case(
    env: dict[str, Any], kind: str, batch: int, network: dict[str, Any], steps: int = 1, **more: Any
) -> dict[str, Any]:
    """A few updates, with checkpoints and evaluations as close together as they can come."""
    return {
        "env": env,
        "agent": {"type": kind, "batch_size": batch, "network": network, **more},
        "replay": {
            "capacity": 2000,
            "warmup_steps": 2000,
            "sequence_length": steps,
            "samples_per_insert": batch * steps / 64,
        },
        "evaluation": {"every_updates": _UPDATES // 3, "episodes": 1, "max_episode_steps": 10},
        "checkpoint": {"every_seconds": 1},
        "stop": {"updates": _UPDATES},
    }


_OWN_ENCODER = {"import": f"{__name__}:encoder", "kwargs": {"widths": [2048] * 3}}
CASES = {
    "small": _case(_CARTPOLE, "dqn", 64, {}),
    "wide": _case(_CARTPOLE, "dqn", 64, {"hidden": [2048] * 4}),
    "deep": _case(_CARTPOLE, "dqn", 64, {"hidden": [768] * 16}),
    "batch": _case(_CARTPOLE, "dqn", 65536, {"hidden": [256] * 6}),
    "twins": _case(_PENDULUM, "sac", 256, {"hidden": [1536] * 3}),
    "twins-batch": _case(_PENDULUM, "td3", 32768, {}),
    "samples": _case(_PENDULUM, "cql", 4096, {}),
    "sequences": _case(_CARTPOLE, "r2d2", 256, {"recurrent": {"units": 256}}, steps=80),
    "images": _case(_images(84, 84, stack=4), "rainbow", 512, {"hidden": [512]}),
    "shifts": _case(_images(64, 64, 3, stack=3, continuous=True), "drq", 128, {}),
    "quantiles": _case(_CARTPOLE, "qr_dqn", 2048, {}, distribution={"quantiles": 200}),
    "ensemble": _case(_images(10, 10, 4, stack=1), "c51_ids", 1024, {"hidden": [1024]}, heads=200),
    "replicas": _case(_CARTPOLE, "dqn", 64, {"hidden": [2048] * 2})
    | {"learner": {"replicas": 2}, "actors": {"count": 3}},
    "own-encoder": _case(_CARTPOLE, "dqn", 1024, {"encoder": _OWN_ENCODER}),
}


gymnasium.register("Noise-v0", Noise, max_episode_steps=50)
