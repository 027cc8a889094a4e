# Rainbow, tuned to swing the arm up in few steps.
name: acrobot
env:
  id: Acrobot-v1
agent:
  type: rainbow
  learning_rate: 1e-3
  batch_size: 128
  target_every_updates: 25
  noisy_sigma: 0.2
  distribution: {atoms: 31, v_min: -100, v_max: 0}
  network: {hidden: [128, 128], normalize_observations: true}
replay:
  samples_per_insert: 32
actors:
  envs: 16
evaluation:
  every_env_steps: 5000
  episodes: 40
stop:
  env_steps: 100000
