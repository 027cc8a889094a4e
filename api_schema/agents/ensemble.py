"""Agents that explore by the disagreement within an ensemble of Q heads."""

from typing import Annotated, Literal

from pydantic import Field

from replayforge.api_schema.agents.base import NStep
from replayforge.api_schema.agents.distributions import (
    CategoricalSpec,
    Distribution,
    QuantileSpec,
)
from replayforge.api_schema.agents.q_base import QLearnerOptions
from replayforge.api_schema.agents.sizes import Networks, Parts, Size, mlp, with_target
from replayforge.api_schema.base import Bounds, NonNegative, PositiveFraction
from replayforge.api_schema.search_space import Space, log_range

NOISE_HEAD_HIDDEN = [64]


class EnsembleOptions(QLearnerOptions):
    explores_by_itself = True

    n_step: NStep = 5
    heads: Annotated[int, Bounds(ge=2, le=256)] = Field(
        10, description="The number of Q heads in the ensemble. They share the hidden layers."
    )
    bootstrap_probability: PositiveFraction = Field(
        0.5,
        description="The probability that a head trains on a given step. The bootstrap mask is "
        "drawn once per step and head.",
    )
    prior_scale: NonNegative = Field(
        3.0,
        description="The weight of the randomized prior, a fixed random network that is added to "
        "the heads. 0 turns it off.",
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

    def search_space(self) -> Space:
        return super().search_space() | {"agent.prior_scale": log_range(0.3, 10.0)}


class BootstrappedOptions(EnsembleOptions):
    """Bootstrapped DQN with randomized priors: follows one head per episode, to explore deeply."""

    algorithm = "bootstrapped:Bootstrapped"

    type: Literal["bootstrapped_dqn"]


class IdsOptions(EnsembleOptions):
    algorithm = "ids:InformationDirected"

    optimism: NonNegative = Field(
        3.0,
        description="The width of the confidence bound on a value, in standard deviations of the "
        "ensemble. The paper's 0.1 is almost greedy.",
    )
    distribution: Distribution = Field(
        None,
        description="Adds a head that learns the distribution of each action's return, to measure "
        "how noisy the action is.",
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
    """Information-directed sampling: explores by each action's regret per information gained."""

    type: Literal["dqn_ids"]


class C51IdsOptions(IdsOptions):
    """DQN-IDS with a categorical (C51) head, so that it does not explore merely noisy actions."""

    type: Literal["c51_ids"]
    distribution: CategoricalSpec = CategoricalSpec()


class QrDqnIdsOptions(IdsOptions):
    """DQN-IDS with a quantile (QR-DQN) head, so that it does not explore merely noisy actions."""

    type: Literal["qr_dqn_ids"]
    distribution: QuantileSpec = QuantileSpec()
