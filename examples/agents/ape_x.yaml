# Two actors with eight environments each. Every environment has its own epsilon.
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
