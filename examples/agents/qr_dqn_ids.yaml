# Information-directed sampling with quantiles. Rewards are small here, so Huber smoothing is off.
name: qr_dqn_ids
env:
  id: FrozenLake-v1
agent:
  type: qr_dqn_ids
  distribution: {huber_threshold: 0}
  network:
    hidden: [64, 64]
stop:
  env_steps: 50000
