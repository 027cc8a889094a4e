# A deterministic policy for continuous actions.
name: td3
env:
  id: Pendulum-v1
agent:
  type: td3
  learning_rate: 2e-3
  batch_size: 128
  network: {hidden: [64, 64]}
evaluation:
  every_env_steps: 2000
  episodes: 50
stop:
  env_steps: 30000
