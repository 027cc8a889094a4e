# IDS that tells noise from ignorance, on a lake where moves slip.
name: c51_ids
env:
  id: FrozenLake-v1
agent:
  type: c51_ids
  network:
    hidden: [64, 64]
stop:
  env_steps: 50000
