# QR-DQN needs no range for its returns.
name: qr_dqn
env:
  id: CartPole-v1
agent:
  type: qr_dqn
  distribution: {quantiles: 32}
stop:
  env_steps: 50000
