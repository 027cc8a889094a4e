# Tunes DQN's own choice of settings: replayforge sweep run examples/sweeps/search.yaml
name: tune-cartpole
base:
  env: {id: CartPole-v1}
  agent:
    type: dqn
    network: {hidden: [64, 64]}
  replay: {samples_per_insert: 16}
  stop: {env_steps: 15000}
search:
  trials: 20
  # With no `space`, the agent offers one. This would be your own:
  # space:
  #   agent.learning_rate: {low: 1e-4, high: 1e-2, log: true}
  #   agent.n_step: {choices: [1, 3, 5]}
