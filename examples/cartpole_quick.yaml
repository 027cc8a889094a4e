# The shortest way to a solved CartPole. Plain DQN compiles in half of Rainbow's time.
name: cartpole_quick
env:
  id: CartPole-v1
agent:
  type: dqn
  n_step: 20
  target_every_updates: 25
  epsilon: {over_env_steps: 4000}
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
  mean_return: 475
