# Momentum DQN acts on an average of its past Q functions.
name: momentum_dqn
env:
  id: CartPole-v1
agent:
  type: momentum_dqn
stop:
  env_steps: 50000
