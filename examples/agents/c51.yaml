# C51, with the range of returns given. Without v_min and v_max, the range follows the returns.
name: c51
env:
  id: CartPole-v1
agent:
  type: c51
  distribution: {v_min: -5, v_max: 105}
stop:
  env_steps: 50000
