# Rainbow on Atari, with its paper's settings. Needs the atari extra, and in practice a GPU.
name: pong
env:
  id: ALE/Pong-v5
  preprocessing: atari
agent:
  type: rainbow
  batch_size: 32
  learning_rate: 6.25e-5
  adam_epsilon: 1.5e-4
  target_every_updates: 2000
  distribution: {v_min: -10, v_max: 10}
  network:
    hidden: [512]
replay:
  capacity: 1000000  # 8 GB in the learner
  warmup_steps: 20000
  samples_per_insert: 8
evaluation:
  every_env_steps: 50000
  episodes: 5
stop:
  env_steps: 2000000
  mean_return: 18
