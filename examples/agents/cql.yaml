# Offline learning from a dataset that is mostly random. To make it:
#   python -m benchmarks.datasets pendulum-mixed && replayforge dataset upload pendulum-mixed.npz
name: cql
env:
  id: Pendulum-v1
agent:
  type: cql
  gamma: 0.98
  cloning_updates: 500
  policy_learning_rate: 1e-3
  batch_size: 64
  network: {hidden: [64, 64]}
data:
  offline: pendulum-mixed
evaluation:
  every_updates: 5000
  episodes: 50
stop:
  updates: 10000
