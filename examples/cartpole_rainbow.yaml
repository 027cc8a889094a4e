# Rainbow, tuned to hold the pole up to the end of its run.
name: cartpole_rainbow
env:
  id: CartPole-v1
agent:
  type: rainbow
  n_step: 10
  learning_rate: 1e-3
  batch_size: 128
  target_every_updates: 25
  distribution: {atoms: 21, v_min: 0, v_max: 100}
  network: {hidden: [64, 64], normalize_observations: true}
replay:
  samples_per_insert: 16
actors:
  envs: 8
evaluation:
  every_env_steps: 5000
  episodes: 5
stop:
  env_steps: 50000
