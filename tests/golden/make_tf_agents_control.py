"""Writes tf_agents_control.json: small networks, a batch, and the losses that TF-Agents gets.

Run it in an environment of its own, with Python 3.11 and `tf-agents[reverb]==0.19.0`. The random
draws are fixed, so that another implementation can be given the same ones.
"""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
import tf_agents
from tf_agents.agents.behavioral_cloning.behavioral_cloning_agent import BehavioralCloningAgent
from tf_agents.agents.cql.cql_sac_agent import CqlSacAgent
from tf_agents.agents.sac.sac_agent import SacAgent
from tf_agents.agents.td3.td3_agent import Td3Agent
from tf_agents.distributions.utils import SquashToSpecNormal
from tf_agents.networks.network import Network
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import time_step, trajectory

ROWS, SEEN, SIZE, HIDDEN, SAMPLES, CHOICES = 8, 3, 2, 16, 3, 3
SETTINGS = {"gamma": 0.9, "reward_scale_factor": 2.0}
TEMPERATURE, TARGET_ENTROPY = 0.3, -1.5
rng = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return np.float32(rng.normal(0, scale, shape).round(2))


def layers(inputs, outputs):
    shapes = [(inputs, HIDDEN), (HIDDEN,), (HIDDEN, outputs), (outputs,)]
    return [normal(*shape, scale=0.25) for shape in shapes]


weights = {
    "critics": layers(SEEN + SIZE, 1) + layers(SEEN + SIZE, 1),
    "target_critics": layers(SEEN + SIZE, 1) + layers(SEEN + SIZE, 1),
    "gaussian": layers(SEEN, 2 * SIZE),
    "deterministic": layers(SEEN, SIZE),
    "target_deterministic": layers(SEEN, SIZE),
    "logits": layers(SEEN, CHOICES),
}
batch = {
    "observation": normal(ROWS, SEEN),
    "next_observation": normal(ROWS, SEEN),
    "action": normal(ROWS, SIZE, scale=0.5).clip(-0.9, 0.9),
    "choice": rng.integers(CHOICES, size=ROWS, dtype=np.int32),
    "reward": normal(ROWS),
    "terminal": np.arange(ROWS) % 3 == 0,
    "weight": np.float32(rng.uniform(0.1, 1, ROWS).round(2)),
    "draw": normal(ROWS, SIZE),
    "draws": normal(ROWS, SAMPLES, SIZE),
    "uniform": np.float32(rng.random((ROWS, SAMPLES, SIZE)).round(2)),
}
observation_spec = tensor_spec.TensorSpec([SEEN])
action_spec = tensor_spec.BoundedTensorSpec([SIZE], tf.float32, -1, 1)
specs = (time_step.time_step_spec(observation_spec), action_spec)


class FixedNormal(tfp.distributions.MultivariateNormalDiag):
    def sample(self, sample_shape=(), seed=None, name="sample"):
        draws = batch["draws"].transpose(1, 0, 2) if sample_shape else batch["draw"]
        return self.mean() + self.stddev() * draws


class Squashed(SquashToSpecNormal):
    def sample(self, sample_shape=(), seed=None, name="sample"):
        return tf.tanh(self.input_distribution.sample(sample_shape))


def gaussian(outputs):
    return Squashed(FixedNormal(outputs[:, :SIZE], tf.exp(outputs[:, SIZE:])), action_spec)


class Small(Network):
    def __init__(self, arrays, finish, spec=observation_spec):
        super().__init__(spec, state_spec=(), name="small")
        self.arrays, self.finish = [tf.Variable(array) for array in arrays], finish

    def call(self, observation, step_type=None, network_state=(), training=False):
        first, first_bias, second, second_bias = self.arrays
        hidden = tf.nn.relu(tf.concat(tf.nest.flatten(observation), -1) @ first + first_bias)
        return self.finish(hidden @ second + second_bias), network_state


def twins():
    names = ["critic_network", "critic_network_2"]
    spec = (observation_spec, action_spec)
    return {
        prefix + name: Small(
            weights[f"{prefix}critics"][4 * i : 4 * i + 4], lambda q: q[:, 0], spec
        )
        for prefix in ("", "target_")
        for i, name in enumerate(names)
    }


def soft(kind, temperature=TEMPERATURE, **options):
    return kind(
        *specs,
        actor_network=Small(weights["gaussian"], gaussian),
        **dict.fromkeys(["actor_optimizer", "critic_optimizer", "alpha_optimizer"]),
        initial_log_alpha=np.log(temperature),
        target_entropy=TARGET_ENTROPY,
        **twins() | SETTINGS | options,
    )


def temperature_slope(agent):
    with tf.GradientTape() as tape:
        loss = agent.alpha_loss(now, weight)
    return tape.gradient(loss, agent._log_alpha)


def soft_critic_loss(agent):
    return 0.5 * agent.critic_loss(
        *transition, tf.math.squared_difference, weights=weight, **SETTINGS
    )


def cloning_loss(network, spec, actions):
    steps = trajectory.mid(now.observation, tf.constant(actions), (), later.reward, later.discount)
    agent = BehavioralCloningAgent(specs[0], spec, network, optimizer=None)
    return agent._loss(steps, weight).loss


tf.config.run_functions_eagerly(True)
now = time_step.restart(tf.constant(batch["observation"]), ROWS)
later = time_step.transition(
    tf.constant(batch["next_observation"]), batch["reward"], np.float32(~batch["terminal"])
)
action, weight = tf.constant(batch["action"]), tf.constant(batch["weight"])
transition = (now, action, later)

sac = soft(SacAgent)
td3 = Td3Agent(
    *specs,
    Small(weights["deterministic"], tf.tanh),
    actor_optimizer=None,
    critic_optimizer=None,
    target_actor_network=Small(weights["target_deterministic"], tf.tanh),
    td_errors_loss_fn=tf.math.squared_difference,
    target_policy_noise=0.0,
    **twins() | SETTINGS,
)
conservative = {
    "cql_alpha": 5.0,
    "num_cql_samples": SAMPLES,
    "include_critic_entropy_term": False,
    "use_lagrange_cql_alpha": False,
    "softmax_temperature": 3.0,
}
cql = soft(CqlSacAgent, **conservative)
with mock.patch(
    "tensorflow.random.uniform", return_value=2 * batch["uniform"].reshape(-1, SIZE) - 1
):
    gap = cql._cql_loss(now, action)
choice_spec = tensor_spec.BoundedTensorSpec([], tf.int32, 0, CHOICES - 1)
losses = {
    "sac_critic": soft_critic_loss(sac),
    "sac_policy": sac.actor_loss(now, weight),
    "sac_log_slope": temperature_slope(sac),
    "sac_linear_slope": temperature_slope(soft(SacAgent, use_log_alpha_in_alpha_loss=False)),
    "sac_without_entropy": soft_critic_loss(soft(SacAgent, temperature=1e-30)),
    "td3_critic": td3.critic_loss(*transition, weight),
    "td3_policy": td3.actor_loss(now, weight),
    "cql_td": 0.5
    * cql._critic_loss_with_optional_entropy_term(
        *transition, tf.math.squared_difference, **SETTINGS
    ),
    "cql_gap": gap,
    "cql_policy": cql.actor_loss(now, action),
    "cql_cloning": soft(CqlSacAgent, **conservative, num_bc_steps=1).actor_loss(now, action),
    "bc_discrete": cloning_loss(
        Small(weights["logits"], tf.identity), choice_spec, batch["choice"]
    ),
    "bc_continuous": cloning_loss(Small(weights["deterministic"], tf.tanh), action_spec, action),
}
golden = {"weights": weights, "batch": batch, "losses": losses}
golden = tf.nest.map_structure(lambda x: np.asarray(x, np.float64).round(6).tolist(), golden)
Path(__file__).with_name("tf_agents_control.json").write_text(
    json.dumps({"tf_agents": tf_agents.__version__} | golden) + "\n"
)
