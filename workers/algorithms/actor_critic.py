"""What every learner of continuous actions with a policy network shares."""

from abc import abstractmethod
from collections.abc import Sequence

import tensorflow as tf

from replayforge.api_schema.agents.continuous import ActorCriticOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.algorithms.base import Algorithm, Loss, Objective, Stepping, TargetLink
from replayforge.workers.networks.heads import Mlp, TwinCritics
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.losses import RegressionLoss, regression_loss
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Clock, Window


class ActorCritic(Algorithm):
    """The policy and the twin critics share one torso, which only the critics train."""

    options: ActorCriticOptions

    def __init__(
        self, options: ActorCriticOptions, environment: EnvironmentSpec, width: int
    ) -> None:
        """`width`: the policy's outputs for each dimension of an action."""
        super().__init__(options, environment)
        hidden = options.network.hidden
        self.targets: list[TargetLink] = []
        self.torso, self.critics = self.new_torso(), TwinCritics(hidden)
        self.target_torso, self.target_critics = self.new_torso(), TwinCritics(hidden)
        self.policy = self.networks["policy"] = Mlp(hidden, width * environment.actions.size)
        self.stepping["policy"] = Stepping(options.policy_learning_rate)
        self.add_pair(
            "critics",
            Module(self.torso, self.critics),
            Module(self.target_torso, self.target_critics),
        )
        self.trained_with_critics, self.trained_with_policy = ["critics"], ["policy"]
        self.objectives: list[Objective] = [
            Objective("loss", self.critic_loss, self.trained_with_critics),
            Objective("policy_loss", self.policy_loss, self.trained_with_policy, self._is_due),
        ]

    @abstractmethod
    def critic_loss(self, window: Window, noise: Noise) -> Loss: ...

    @abstractmethod
    def policy_loss(self, window: Window, noise: Noise) -> Loss: ...

    def add_pair(self, name: str, online: Module, target: Module) -> None:
        """A network and its target. All targets move just after the policy does."""
        options = self.options
        self.networks |= {name: online, f"target_{name}": target}
        self.targets.append(
            TargetLink(name, f"target_{name}", options.tau, options.policy_every_updates)
        )

    def regress(self, values: Sequence[tf.Tensor], target: tf.Tensor, kind: RegressionLoss) -> Loss:
        """Fits each `[N]` of `values` to the target."""
        errors = tf.stop_gradient(target) - tf.stack(values)
        return Loss(
            self.options.critic_loss_weight * tf.reduce_sum(regression_loss(errors, kind), axis=0),
            errors=tf.reduce_mean(tf.abs(errors), axis=0),
            metrics={"value": tf.minimum(*values[:2]) / self.options.reward_scale},
        )

    def _is_due(self, clock: Clock) -> tf.Tensor:
        return tf.equal((clock.updates + 1) % self.options.policy_every_updates, 0)
