# Coupled DQN is for several choices that depend on each other. It also takes a single one, as here.
name: coupled_dqn
env:
  id: CartPole-v1
agent:
  type: coupled_dqn
stop:
  env_steps: 50000
