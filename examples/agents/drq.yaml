# Soft actor-critic from pixels, with random shifts. Run it from a checkout, with PYTHONPATH=.
name: drq
env:
  id: benchmarks.control_envs:Dots-v0
  frame_stack: 1
agent:
  type: drq
  batch_size: 32
  shift: {pixels: 2}
  network: {hidden: [64, 64]}
replay:
  warmup_steps: 2000
evaluation:
  every_env_steps: 400
  episodes: 100
stop:
  updates: 800
