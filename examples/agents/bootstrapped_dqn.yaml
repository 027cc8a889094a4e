# Each episode follows one of ten heads, in place of random actions.
name: bootstrapped_dqn
env:
  id: Acrobot-v1
agent:
  type: bootstrapped_dqn
stop:
  env_steps: 50000
