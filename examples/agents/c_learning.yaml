# Learns to reach any goal, and reads no reward. Run it from a checkout, with PYTHONPATH=.
name: c_learning
env:
  id: benchmarks.control_envs:GoalPoint-v0
agent:
  type: c_learning
  gamma: 0.9
  tau: 0.02
  future_share: 0.2
  batch_size: 128
  network: {hidden: [64, 64]}
evaluation:
  every_env_steps: 2000
  episodes: 50
  metric: success
stop:
  env_steps: 6000
