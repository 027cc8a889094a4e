# Rainbow on CartPole, sized to solve it quickly. `make demo` trains this.
name: cartpole
env:
  id: CartPole-v1
agent:
  type: rainbow
  n_step: 20
  learning_rate: 2e-3
  target_every_updates: 25
  distribution: {atoms: 21}
  network: {hidden: [64, 64], normalize_observations: true}
replay:
  samples_per_insert: 16
actors:
  envs: 8
evaluation:
  every_env_steps: 2000
  episodes: 10
stop:
  env_steps: 100000
  mean_return: 495
