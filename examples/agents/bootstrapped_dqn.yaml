# Explores by following one of ten Q heads for each episode, instead of by random actions.
name: bootstrapped_dqn
env:
  id: Acrobot-v1
agent:
  type: bootstrapped_dqn
stop:
  env_steps: 50000
