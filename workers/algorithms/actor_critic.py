"""What the actor-critic learners share: twin critics and a policy."""

from abc import abstractmethod
from collections.abc import Sequence

import tensorflow as tf

from replayforge.api_schema.agents.continuous import ActorCriticOptions
from replayforge.plugins.algorithm import Batch, Loss, Objective
from replayforge.workers.algorithms.agent import Agent, OptimizerOverrides
from replayforge.workers.algorithms.built_in import BuiltIn
from replayforge.workers.networks.heads import Mlp, TwinCritics
from replayforge.workers.ops.losses import RegressionLoss, regression_loss


class ActorCritic(BuiltIn):
    """The policy and the twin critics share one torso, which only the critics train. The targets
    move just after each update of the policy."""

    options: ActorCriticOptions

    def __init__(self, options: ActorCriticOptions, agent: Agent, width: int = 2) -> None:
        """`width` is the number of the policy's outputs for each amount. An option has one."""
        self.space = agent.environment.actions
        super().__init__(options, agent, options.tau, options.policy_every_updates)
        self.critics, self.target_critics = self.networks["critics"], self.targets["critics"]
        self.policy = Mlp(self.hidden, self.space.mask_size + width * self.space.amounts)
        self.add_network("policy", self.policy)
        agent.optimizer_overrides["policy"] = OptimizerOverrides(options.policy_learning_rate)
        self.trained_with_critics, self.trained_with_policy = ["critics"], ["policy"]

    def make_networks(self) -> dict[str, TwinCritics]:
        return {"critics": TwinCritics(self.hidden, self.space)}

    def objectives(self) -> list[Objective]:
        return [
            Objective("loss", self.critic_loss, self.trained_with_critics),
            Objective(
                "policy_loss", self.policy_loss, self.trained_with_policy, self._policy_is_due
            ),
        ]

    @abstractmethod
    def critic_loss(self, batch: Batch) -> Loss: ...

    @abstractmethod
    def policy_loss(self, batch: Batch) -> Loss: ...

    def td_loss(self, q_tm1: Sequence[tf.Tensor], target: tf.Tensor, kind: RegressionLoss) -> Loss:
        """The summed loss of several critics' `[N]` values against one target."""
        errors = tf.stop_gradient(target) - tf.stack(q_tm1)
        return Loss(
            self.options.critic_loss_weight * tf.reduce_sum(regression_loss(errors, kind), axis=0),
            errors=tf.reduce_mean(tf.abs(errors), axis=0),
            metrics={"value": self.in_reward_units(tf.minimum(*q_tm1[:2]))},
        )

    def _policy_is_due(self, updates: tf.Tensor) -> tf.Tensor:
        return tf.equal((updates + 1) % self.options.policy_every_updates, 0)
