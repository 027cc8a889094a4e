# A recurrent agent on a memory task: name the card seen four steps ago. Needs the popgym extra.
name: r2d2
env:
  id: popgym-RepeatPreviousEasy-v0
agent:
  type: r2d2
  gamma: 0.5  # an action affects its own reward alone
  n_step: 1
  reward_scale: 48
  learning_rate: 3e-3
  network:
    hidden: [64]
evaluation:
  every_env_steps: 2500
  episodes: 20
stop:
  env_steps: 100000
  mean_return: 0.99
