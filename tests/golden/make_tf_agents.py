"""Writes tf_agents.json: a bandit's data, and the statistics and scores that TF-Agents gets.

Run it in an environment of its own, with Python 3.11 and `tf-agents[reverb]==0.19.0`.
"""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_agents
from tf_agents.bandits.agents.neural_linucb_agent import NeuralLinUCBAgent
from tf_agents.networks.network import Network
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import policy_step, time_step, trajectory

ARMS, WIDTH, ROWS, BATCHES = 3, 3, 8, 4
ALPHA, FORGETTING = 2.0, 0.9


class Identity(Network):
    def call(self, observation, step_type=None, network_state=(), training=False):
        return tf.cast(observation, tf.float32), network_state


rng = np.random.default_rng(0)
contexts = rng.normal(size=(BATCHES + 1, ROWS, WIDTH)).round(2).astype(np.float32)
actions = rng.integers(ARMS, size=(BATCHES, ROWS)).astype(np.int32)
rewards = rng.normal(size=(BATCHES, ROWS)).round(2).astype(np.float32)

observation_spec = tensor_spec.TensorSpec([WIDTH], tf.float32)
agent = NeuralLinUCBAgent(
    time_step.time_step_spec(observation_spec),
    tensor_spec.BoundedTensorSpec((), tf.int32, 0, ARMS - 1),
    encoding_network=Identity(observation_spec, state_spec=(), name="identity"),
    encoding_network_num_train_steps=0,
    encoding_dim=WIDTH,
    optimizer=None,
    alpha=ALPHA,
    gamma=FORGETTING,
    emit_policy_info=("predicted_rewards_mean", "predicted_rewards_optimistic"),
)
for context, action, reward in zip(contexts, actions, rewards, strict=False):
    first = time_step.restart(tf.constant(context), batch_size=ROWS)
    taken = policy_step.PolicyStep(tf.constant(action), (), agent.policy.action(first).info)
    last = time_step.termination(tf.constant(context), tf.constant(reward))
    experience = trajectory.from_transition(first, taken, last)
    agent.train(tf.nest.map_structure(lambda x: x[:, None], experience))

step = agent.policy.action(time_step.restart(tf.constant(contexts[-1]), batch_size=ROWS))
arrays = {
    "contexts": contexts,
    "actions": actions,
    "rewards": rewards,
    "gram": agent.cov_matrix,
    "reward_sums": agent.data_vector,
    "means": step.info.predicted_rewards_mean,
    "bounds": step.info.predicted_rewards_optimistic,
    "chosen": step.action,
}
golden = {"tf_agents": tf_agents.__version__, "alpha": ALPHA, "forgetting": FORGETTING} | {
    name: np.asarray(x, np.float64).round(6).tolist() for name, x in arrays.items()
}
Path(__file__).with_name("tf_agents.json").write_text(json.dumps(golden) + "\n")
