# Random actions never reach the flag. Bootstrapped DQN with random priors does.
name: mountain_car
env:
  id: MountainCar-v0
agent:
  type: bootstrapped_dqn
  prior_scale: 10
  batch_size: 128
  network: {hidden: [64, 64], normalize_observations: true}
replay:
  capacity: 120000
  samples_per_insert: 16
actors:
  envs: 16
evaluation:
  every_env_steps: 10000
  episodes: 20
stop:
  env_steps: 120000
