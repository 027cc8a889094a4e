# Rainbow, tuned to land between the flags. Needs the box2d extra.
name: lunar_lander
env:
  id: LunarLander-v3
agent:
  type: rainbow
  gamma: 0.995
  n_step: 5
  learning_rate: 1e-3
  final_learning_rate: 2e-5
  batch_size: 128
  target_every_updates: 100
  distribution: {v_min: -200, v_max: 300}
  network: {hidden: [128, 128], normalize_observations: true}
replay:
  samples_per_insert: 16
actors:
  envs: 16
evaluation:
  every_env_steps: 20000
  episodes: 20
stop:
  env_steps: 200000
