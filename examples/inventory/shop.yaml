# Everything of one's own at once. First: pip install ./examples/inventory
name: shop
env:
  id: inventory:Shop-v0
  kwargs: {shelves: 12}
  wrappers:
    - {import: "inventory.shop:DeliveryFee", kwargs: {fee: 0.5}}
agent:
  type: inventory.expected_sarsa
  options: {epsilon: 0.15}
  gamma: 0.9
  reward_scale: 0.25
  learning_rate: 2e-3
  target_every_updates: 20
  network:
    encoder: {import: "inventory.networks:WeekdayEncoder", kwargs: {width: 32}}
    recurrent: {import: "inventory.networks:LeakyCell", units: 32, kwargs: {leak: 0.5}}
    hidden: [64]
    normalize_observations: true
  auxiliary:
    - {import: "inventory.networks:ProfitForecast", coefficient: 0.1}
replay:
  priority_exponent: 0.5
  sequence_length: 4
evaluation:
  episodes: 20
stop:
  env_steps: 30000
