# Rainbow on Atari, with the hyperparameters of Hessel et al. (2018). A step is 4 frames.
# Needs the atari extra, and in practice a GPU. It differs from the paper in four ways: value and
# advantages share one hidden layer, four games run at once, the warm-up is random, and both the
# run (50 million steps there) and its evaluations are shorter.
name: pong
env:
  id: ALE/Pong-v5
  preprocessing: atari
  end_on_life_loss: true  # Pong has no lives, but most other games do
  kwargs:
    repeat_action_probability: 0  # no sticky actions
    max_num_frames_per_episode: 108000
agent:
  type: rainbow
  batch_size: 32
  learning_rate: 6.25e-5
  adam_epsilon: 1.5e-4
  target_every_updates: 2000  # 32,000 frames
  distribution: {v_min: -10, v_max: 10}
  network:
    hidden: [512]
replay:
  capacity: 1000000  # 8 GB in the learner
  warmup_steps: 20000  # 80,000 frames
  samples_per_insert: 8  # an update every 4 steps
  importance_exponent: {start: 0.4, end: 1, over_env_steps: 50000000}
evaluation:
  every_env_steps: 50000
  episodes: 5
stop:
  env_steps: 2000000
  mean_return: 18
