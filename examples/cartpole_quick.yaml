# A short way to a solved CartPole, with the network, batch and replay ratio of RL Zoo's DQN.
name: cartpole_quick
env:
  id: CartPole-v1
agent:
  type: c51
  double: true
  dueling: true
  gamma: 0.98
  n_step: 20
  learning_rate: 1e-3
  batch_size: 64
  target_every_updates: 25
  epsilon: {over_env_steps: 4000}
  distribution: {atoms: 21}
  network: {hidden: [256, 256], normalize_observations: true}
replay:
  samples_per_insert: 32
  priority_exponent: 0.6
actors:
  envs: 8
evaluation:
  every_env_steps: 2000
  episodes: 10
stop:
  env_steps: 100000
  mean_return: 475
