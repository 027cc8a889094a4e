# Munchausen DQN.
name: munchausen_dqn
env:
  id: CartPole-v1
agent:
  type: munchausen_dqn
stop:
  env_steps: 50000
