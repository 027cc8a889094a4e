# Rainbow on small images. Needs the minatar extra.
name: minatar
env:
  id: MinAtar/Breakout-v1
agent:
  type: rainbow
  batch_size: 32
  learning_rate: 2.5e-4
  target_every_updates: 250
  network:
    hidden: [128]
replay:
  warmup_steps: 5000
  samples_per_insert: 8
stop:
  env_steps: 500000
