# TD3, tuned to swing the pendulum up in few steps and with little compute.
name: pendulum_td3
env:
  id: Pendulum-v1
agent:
  type: td3
  gamma: 0.98
  n_step: 2
  learning_rate: 2e-3
  batch_size: 128
  tau: 0.03
  network: {hidden: [64, 64]}
replay:
  samples_per_insert: 64
evaluation:
  every_env_steps: 2000
  episodes: 20
stop:
  env_steps: 20000
