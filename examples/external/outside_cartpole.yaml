# A simulator in JavaScript trains this over HTTP: see cartpole.mjs.
name: outside_cartpole
env:
  external: true
  observation_space: {type: box, names: [position, speed, angle, spin]}
  action_space: {type: discrete, labels: [left, right]}
  max_episode_steps: 500
stop: {env_steps: 150000, mean_return: 475}
