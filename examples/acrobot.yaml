# Rainbow, tuned to swing the arm up in few steps.
name: acrobot
env:
  id: Acrobot-v1
agent:
  type: rainbow
  n_step: 5
  learning_rate: 1e-3
  batch_size: 128
  target_every_updates: 50
  distribution: {v_min: -100, v_max: 0}
  network: {hidden: [64, 64], normalize_observations: true}
replay:
  samples_per_insert: 24
actors:
  envs: 16
evaluation:
  every_env_steps: 10000
  episodes: 30
stop:
  env_steps: 100000
