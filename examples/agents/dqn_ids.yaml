# Information-directed sampling over an ensemble.
name: dqn_ids
env:
  id: CartPole-v1
agent:
  type: dqn_ids
stop:
  env_steps: 50000
