"""Soft actor-critic (SAC), and DrQ, which is SAC with other defaults."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.agents.continuous import Samples
from replayforge.api_schema.agents.distributions import CategoricalSpec
from replayforge.api_schema.agents.shifts import AveragedShiftSpec, ShiftOptions
from replayforge.api_schema.agents.sizes import (
    SCALAR,
    Networks,
    Parts,
    Size,
    trainable,
    with_target,
)
from replayforge.api_schema.agents.td_critics import TdCriticOptions
from replayforge.api_schema.base import (
    Bounds,
    Positive,
    PositiveCount,
    PositiveFraction,
    Real,
    SpecModel,
    conflict,
)
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.schedule import RunLength
from replayforge.api_schema.search_space import Space, log_range
from replayforge.api_schema.sections import DataSpec

TemperatureLoss = Literal["log", "linear"]


class EntropyFreeSpec(SpecModel):
    """A second pair of critics that learns the return without the entropy bonus, for reporting."""

    samples: Samples = Field(
        1, description="The number of policy actions that `state_value` is averaged over."
    )


class SoftOptions(TdCriticOptions, ShiftOptions):
    temperature: Positive = Field(
        1.0, description="The initial temperature (alpha), which weights the entropy bonus."
    )
    learn_temperature: bool = Field(
        True,
        description="Tune the temperature automatically, so that the policy's entropy nears "
        "`target_entropy`.",
    )
    target_entropy: Real | None = Field(
        None,
        description="The entropy that the amounts' temperature is tuned for, with amounts scaled "
        "to [-1, 1]. Default: -d for d amounts; -d/2 for xqc and simba_v2; -2 for sac with one.",
    )
    temperature_loss: TemperatureLoss = Field(
        "log",
        description="Whether the temperature's loss multiplies the entropy error by the `log` of "
        "the temperature, or by the temperature itself (`linear`).",
    )
    entropy_in_target: bool = Field(
        True, description="Include the amounts' entropy bonus in the critics' TD target."
    )
    entropy_free_critics: EntropyFreeSpec | None = Field(
        None,
        description="`{}` trains extra critics, so that the policy's `state_value` is the return "
        "without the entropy bonus. They do not affect the policy.",
    )
    shift: AveragedShiftSpec | None = Field(
        None, description="`{}` augments image observations with random shifts, as in DrQ."
    )

    @model_validator(mode="after")
    def _check_target_copies(self) -> Self:
        shift = self.shift
        if self.distribution and shift and shift.with_defaults(target_copies=1).target_copies > 1:
            raise conflict("shift.target_copies", "must be 1 with a distribution")
        return self

    @model_validator(mode="after")
    def _check_entropy(self) -> Self:
        if not self.learn_temperature:
            unused = ("target_entropy", "temperature_loss")
            self.require_defaults(unused, "while learn_temperature is false")
        return self

    def with_run_defaults(self, length: RunLength, data: DataSpec) -> Self:
        options = super().with_run_defaults(length, data)
        if self.distribution and self.shift:
            return options.replace(shift=self.shift.with_defaults(target_copies=1))
        return options

    def with_environment_defaults(self, environment: EnvironmentSpec) -> Self:
        options = super().with_environment_defaults(environment)
        amounts = environment.actions.amounts
        if self.learn_temperature and self.target_entropy is None and amounts:
            return options.replace(target_entropy=self.default_target_entropy(amounts))
        return options

    def default_target_entropy(self, amounts: int) -> float:
        return -float(amounts)

    def networks(self, parts: Parts) -> Networks:
        networks = super().networks(parts)
        actions = parts.environment.actions
        if self.learn_temperature and actions.amounts:
            networks["temperature"] = SCALAR
        if self.learn_temperature and actions.choices:
            networks["choice_temperatures"] = trainable(len(actions.choices))
        if self.entropy_free_critics:
            plain = parts.critics(parts.torso().outputs, self.critic_count)
            networks |= with_target("plain_critics", plain.in_policy())
        return networks

    def critics(self, parts: Parts, features: int) -> Size:
        return super().critics(parts, features).in_policy(not self.entropy_free_critics)

    @property
    def critic_passes(self) -> int:
        steps = 2 if self.network.normalization == "batch" else 1
        return steps * (self.shift.critic_copies if self.shift else 1)

    def search_space(self) -> Space:
        return super().search_space() | {"agent.temperature": log_range(0.02, 1.0)}


class HybridOptions(SoftOptions):
    """Soft actor-critic for choices as well as amounts."""

    algorithm = "sac:SoftActorCritic"
    action_kinds = ("continuous", "mixed", "multi_discrete", "discrete")

    choice_entropy_share: Annotated[float, Bounds(gt=0, lt=1)] = Field(
        0.2,
        description="The entropy that each choice's temperature is tuned for, as a share of the "
        "entropy of a uniform choice among its legal options.",
    )
    action_masks: bool = Field(
        True, description="Choose only legal actions, if the environment gives an action mask."
    )

    @model_validator(mode="after")
    def _check_choice_entropy(self) -> Self:
        if not self.learn_temperature:
            self.require_defaults(["choice_entropy_share"], "while learn_temperature is false")
        return self

    def check_environment(self, environment: EnvironmentSpec) -> None:
        super().check_environment(environment)
        for name in ("target_entropy", "entropy_free_critics"):
            if getattr(self, name) is not None and not environment.actions.amounts:
                raise ValueError(
                    f"agent.{name} applies to continuous amounts, but the actions have only "
                    "choices; leave it out"
                )
        if isinstance(self.distribution, CategoricalSpec) and len(environment.actions.choices) > 1:
            raise ValueError(
                "categorical critics take at most one choice; use sac or tqc for several"
            )


class SacOptions(HybridOptions):
    """Soft actor-critic (SAC), with twin critics and a learned temperature. Any kind of action."""

    # Smooth critics give the policy a slope that noise in the returns disturbs less.
    default_network: ClassVar[dict[str, Any]] = {"activation": "silu"}
    default_dense_l2 = 1e-4

    type: Literal["sac"]

    def default_target_entropy(self, amounts: int) -> float:
        """A lone amount is often best on a bound, from which the usual entropy keeps the policy."""
        return -float(max(amounts, 2))


class DrqOptions(HybridOptions):
    """DrQ: soft actor-critic from pixels, with random shifts as data augmentation."""

    critic_loss_weight = 2.0
    default_batch_size = 128
    default_frame_stack = 3
    default_network: ClassVar[dict[str, Any]] = {"image_encoder": "drq"}

    type: Literal["drq"]
    tau: PositiveFraction = 0.01
    policy_every_updates: PositiveCount = 2
    temperature: Positive = 0.1
    temperature_loss: TemperatureLoss = "linear"
    shift: AveragedShiftSpec | None = AveragedShiftSpec()
