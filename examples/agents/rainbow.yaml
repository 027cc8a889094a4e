# Rainbow, with an auxiliary loss that predicts how the observation will change.
name: rainbow
env:
  id: Acrobot-v1
agent:
  type: rainbow
  auxiliary:
    - {type: observation_change, coefficient: 0.1}
stop:
  env_steps: 50000
