# TD3+BC improves on a noisy rule that works two valves. From a checkout, with PYTHONPATH=. set:
#   python -m benchmarks.datasets mixing-tank-log && replayforge dataset upload mixing-tank-log.npz
name: td3_bc
env:
  import: benchmarks.first_try.tasks.mixing_tank:MixingTank
  max_episode_steps: 60
agent:
  type: td3_bc
  network: {hidden: [128, 128]}
data:
  offline: mixing-tank-log
evaluation:
  every_updates: 1000
stop:
  updates: 4000
