"""Deep Q-learning (Mnih et al., 2015). C51, QR-DQN, Rainbow, Ape-X and R2D2 are its presets."""

from collections.abc import Iterator, Mapping

import tensorflow as tf

from replayforge.api_schema.agents.q_learning import QOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.protocol.messages import Noted
from replayforge.workers.algorithms.base import Exploration, Loss
from replayforge.workers.algorithms.q_base import Passes, QLearner
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.actions import greedy, pick
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.values import (
    RescaledScalar,
    Scalar,
    ValueRepresentation,
    distribution,
)
from replayforge.workers.ops.window import Window


class QLearning(QLearner):
    options: QOptions

    def __init__(self, options: QOptions, environment: EnvironmentSpec) -> None:
        self.returns: ValueRepresentation
        if options.distribution:
            self.returns = distribution(options.distribution, options.reward_scale)
        else:
            self.returns = (RescaledScalar if options.value_rescaling else Scalar)(options.loss)
        super().__init__(options, environment, self.returns.width)

    def td_loss(self, window: Window, passes: Passes, noise: Noise) -> tuple[Loss, tf.Tensor]:
        n, returns = self.options.n_step, self.returns
        q_now = self.head.read(passes.embedding, noise)  # [N, A, width]
        q_later = self.target_head(passes.target(n), noise)
        chooser = self.head(passes.online(n), noise) if self.options.double else q_later
        best_later = pick(q_later, greedy(returns.mean(chooser), window.mask(n)))
        fit = returns.fit(pick(q_now, window.action), window.reward, window.discount, best_later)
        return Loss(*fit), returns.mean(q_now)

    def rate(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> tuple[tf.Tensor, tf.Tensor]:
        values = self.returns.mean(self.head(features, noise))
        return values, values

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[Noted]:
        return self.returns.warnings(metrics)
