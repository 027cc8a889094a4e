# Two settings by two, over three seeds: replayforge sweep run examples/sweeps/n_step.yaml
name: n-step
base:
  env: {id: CartPole-v1}
  agent:
    type: dqn
    target_every_updates: 25
    network: {hidden: [64, 64], normalize_observations: true}
  replay: {samples_per_insert: 16}
  stop: {env_steps: 15000}
grid:
  agent.n_step: [1, 10]
  agent.learning_rate: [3e-4, 2e-3]
seeds: [0, 1, 2]
