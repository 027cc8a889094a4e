# DQN with a few of Rainbow's parts. Taxi's action mask is used automatically.
name: dqn
env:
  id: Taxi-v4
agent:
  type: dqn
  double: true
  dueling: true
  gamma: 0.95
  loss: huber
  network:
    hidden: [128]
replay:
  priority_exponent: 0.5
evaluation:
  every_env_steps: 6000
  episodes: 100
stop:
  env_steps: 60000
