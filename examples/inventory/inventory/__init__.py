"""Importing this registers the environment. Actors do, so it must not import TensorFlow."""

import gymnasium

gymnasium.register("Shop-v0", "inventory.shop:Shop", max_episode_steps=56)
