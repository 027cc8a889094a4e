"""QT-Opt."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.agents.auxiliary import AuxiliaryOptions
from replayforge.api_schema.agents.continuous import CriticOptions, Samples, Tau
from replayforge.api_schema.agents.sizes import Networks, Parts, Size
from replayforge.api_schema.base import Bounds, Fraction, PositiveCount, SpecModel, conflict


class SearchSpec(SpecModel):
    """The cross-entropy method: draw actions from a Gaussian, and fit it to the best."""

    samples: Samples = Field(32, description="Actions drawn in each round.")
    elites: Samples = Field(4, description="How many of them the next round is fitted to.")
    rounds: Annotated[int, Bounds(ge=1, le=16)] = Field(3, description="The last one's best wins.")

    @model_validator(mode="after")
    def _check_elites(self) -> Self:
        if self.elites > self.samples:
            raise conflict("elites", f"cannot be more than the {self.samples} samples")
        return self


class QtOptOptions(CriticOptions, AuxiliaryOptions):
    """Q-learning for continuous actions. It has no policy network, and searches for each action."""

    algorithm = "qt_opt:QtOpt"
    default_batch_size = 64

    type: Literal["qt_opt"]
    tau: Tau = 0.02
    loss: Literal["huber", "squared"] = Field("huber", description="On the TD error.")
    epsilon: Fraction = Field(0.1, description="The chance of a uniformly random action.")
    lag_updates: PositiveCount = Field(
        5, description="How far apart the two copies are that value a target's action."
    )
    search: SearchSpec = Field(default_factory=SearchSpec, description="For the best action.")

    def networks(self, parts: Parts) -> Networks:
        torso, samples = parts.torso(), self.search.samples
        q = torso + parts.critic(torso.outputs)
        search = Size(widest=samples * max([samples, parts.actions, *self.network.hidden]))
        return {
            "q": q.in_policy(False),
            "target_q": q.frozen().in_policy() + search,
            "lagged_q": q.frozen(),
            "twice_lagged_q": q.frozen(),
        } | self.auxiliary_networks(parts, torso.outputs + parts.actions)
