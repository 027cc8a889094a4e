# Implicit Q-learning from a dataset that is mostly random. To make it:
#   python -m benchmarks.datasets pendulum-mixed && replayforge dataset upload pendulum-mixed.npz
name: iql
env:
  id: Pendulum-v1
agent:
  type: iql
  learning_rate: 4e-3
  final_learning_rate: 8e-5
  network: {hidden: [128, 128]}
data:
  offline: pendulum-mixed
evaluation:
  every_updates: 1000
stop:
  updates: 4000
