# Rainbow on CartPole: what `make demo` trains.
name: cartpole
env:
  id: CartPole-v1
agent:
  type: rainbow
evaluation:
  every_env_steps: 2500
  episodes: 20
stop:
  env_steps: 100000
  mean_return: 495
