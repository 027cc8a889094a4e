# Behaviour cloning. Make the dataset with `replayforge dataset record`, or from a checkout:
#   python -m benchmarks.datasets cartpole-expert && replayforge dataset upload cartpole-expert.npz
name: bc
env:
  id: CartPole-v1
agent:
  type: bc
  network: {hidden: [64, 64]}
data:
  offline: cartpole-expert
evaluation:
  every_updates: 1000
stop:
  updates: 2000
