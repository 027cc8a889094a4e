# A contextual bandit. Run it from the checkout with PYTHONPATH=. to find the environment.
name: neural_linucb
env:
  id: benchmarks.envs:Wheel-v0
agent:
  type: neural_linucb
  alpha: 10
  encoder_updates: 50
replay:
  warmup_steps: 100
evaluation:
  episodes: 500
stop:
  env_steps: 10000
