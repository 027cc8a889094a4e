# Two actors of eight environments, each with an epsilon of its own.
name: ape_x
env:
  id: CartPole-v1
agent:
  type: ape_x
actors:
  count: 2
  envs: 8
stop:
  env_steps: 50000
