# Q-learning for continuous actions: it searches for each action, and has no policy network.
name: qt_opt
env:
  id: Pendulum-v1
agent:
  type: qt_opt
  learning_rate: 2e-3
  network: {hidden: [64, 64]}
evaluation:
  every_env_steps: 2000
  episodes: 50
stop:
  env_steps: 20000
