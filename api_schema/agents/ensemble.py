"""Agents that explore by the disagreement within an ensemble of Q heads."""

from typing import Annotated, Literal, Self

from pydantic import Field

from replayforge.api_schema.agents.base import NStep
from replayforge.api_schema.agents.distributions import (
    CategoricalSpec,
    Distribution,
    QuantileSpec,
)
from replayforge.api_schema.agents.q_base import QLearnerOptions
from replayforge.api_schema.agents.sizes import Networks, Parts, Size, mlp, with_target
from replayforge.api_schema.base import Bounds, NonNegative
from replayforge.api_schema.environment import EnvironmentSpec

NOISE_HEAD_HIDDEN = [64]


class EnsembleOptions(QLearnerOptions):
    explores_by_itself = True

    n_step: NStep = 5
    heads: Annotated[int, Bounds(ge=2, le=256)] = Field(10, description="On one shared trunk.")
    bootstrap_probability: Annotated[float, Bounds(gt=0, le=1)] = Field(
        0.5, description="The chance that a head learns from a step, drawn once for each."
    )
    prior_scale: NonNegative = Field(
        3.0, description="The weight of the fixed random network added to the heads. 0 is none."
    )

    def networks(self, parts: Parts) -> Networks:
        networks = super().networks(parts)
        if self.prior_scale:
            encoder = parts.encoder()
            prior = encoder + parts.head(encoder.outputs, parts.actions * self.heads)
            networks["prior"] = prior.frozen().in_policy()
        return networks

    def q_head(self, parts: Parts, features: int, width: int = 1) -> Size:
        return super().q_head(parts, features, self.heads)


class BootstrappedOptions(EnsembleOptions):
    """An ensemble with priors that follows one head per episode, for deep exploration."""

    algorithm = "bootstrapped:Bootstrapped"

    type: Literal["bootstrapped_dqn"]


class IdsOptions(EnsembleOptions):
    algorithm = "ids:InformationDirected"

    optimism: NonNegative = Field(
        3.0, description="Deviations of the ensemble that bound a value. The paper's 0.1 is greedy."
    )
    distribution: Distribution = Field(
        None, description="A head that learns how noisy each action's return is."
    )

    def with_environment_defaults(self, environment: EnvironmentSpec) -> Self:
        if not self.distribution:
            return self
        return self.replace(
            distribution=self.distribution.with_support(environment.rewards, self.gamma)
        )

    def networks(self, parts: Parts) -> Networks:
        networks = super().networks(parts)
        if self.distribution:
            inputs = [parts.torso().outputs, *self.network.hidden][-1]
            z = mlp([inputs, *NOISE_HEAD_HIDDEN, parts.actions * self.distribution.width])
            z += Size(in_loss=self.distribution.in_loss)
            networks |= with_target("z", z.in_policy())
        return networks


class DqnIdsOptions(IdsOptions):
    """An ensemble that picks the action with the least regret for what it would learn."""

    type: Literal["dqn_ids"]


class C51IdsOptions(IdsOptions):
    """DQN-IDS that avoids actions whose returns are merely noisy, by a histogram of them."""

    type: Literal["c51_ids"]
    distribution: CategoricalSpec = CategoricalSpec()


class QrDqnIdsOptions(IdsOptions):
    """DQN-IDS that avoids actions whose returns are merely noisy, by their quantiles."""

    type: Literal["qr_dqn_ids"]
    distribution: QuantileSpec = QuantileSpec()
