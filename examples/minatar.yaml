# Rainbow on small images. Needs the minatar extra.
name: minatar
env:
  id: MinAtar/Breakout-v0
agent:
  type: rainbow
  n_step: 5
  learning_rate: 1e-3
  batch_size: 64
  target_every_updates: 100
  distribution: {atoms: 21, v_min: 0, v_max: 15}
  network:
    hidden: [128]
replay:
  warmup_steps: 5000
  samples_per_insert: 4
actors:
  envs: 16
evaluation:
  every_env_steps: 50000
  episodes: 20
stop:
  env_steps: 500000
