# Information-directed sampling that allows for noisy returns, on the slippery FrozenLake.
name: c51_ids
env:
  id: FrozenLake-v1
agent:
  type: c51_ids
  network:
    hidden: [64, 64]
stop:
  env_steps: 50000
