# Learns from states that count as success, and reads no reward. From a checkout, with PYTHONPATH=.:
#   python -m benchmarks.datasets point-examples && replayforge dataset upload point-examples.npz
name: sqil
env:
  id: benchmarks.control_envs:Point-v0
agent:
  type: sqil
  gamma: 0.9
  tau: 0.02
  batch_size: 128
  network: {hidden: [64, 64]}
replay:
  warmup_steps: 3000
data:
  examples: point-examples
evaluation:
  every_env_steps: 2000
  episodes: 50
  metric: success
stop:
  env_steps: 14000
