# Soft actor-critic, for continuous actions.
name: sac
env:
  id: Pendulum-v1
agent:
  type: sac
evaluation:
  every_env_steps: 1000
  episodes: 50
stop:
  env_steps: 20000
