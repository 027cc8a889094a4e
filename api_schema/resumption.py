"""The changes that a resume may make to a spec."""

from typing import Any, Self

from pydantic import ConfigDict, Field, JsonValue, model_validator

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.agents.q_base import EpsilonLadder
from replayforge.api_schema.base import (
    Fraction,
    Kwargs,
    NonNegative,
    Positive,
    PositiveCount,
    Real,
    SpecModel,
    conflict,
)
from replayforge.api_schema.parsing.problems import invalid
from replayforge.api_schema.sections import ActorsSpec, LearnerSpec, StopSpec
from replayforge.api_schema.spec import ExperimentSpec

_FIXED = "cannot change on a resume, but a new experiment can start from these initial_weights"
# Setting an option clears these, which would overrule it, unless the resume names one of them.
_CLEARS = {
    "epsilon": ("epsilon_ladder",),
    "epsilon_ladder": ("epsilon",),
    "learning_rate": ("final_learning_rate", "learning_rate_over_updates"),
    "final_learning_rate": ("learning_rate_over_updates",),
}


class AgentChanges(SpecModel):
    """The learning rates and exploration. Each means what it does in the spec's `agent`."""

    learning_rate: Positive | None = Field(
        None,
        description="Holds from now on, unless `final_learning_rate` is given too.",
    )
    final_learning_rate: NonNegative | None = None
    learning_rate_over_updates: PositiveCount | None = None
    policy_learning_rate: Positive | None = None
    conservatism_learning_rate: Positive | None = None
    epsilon: JsonValue = Field(
        None, description="A constant, or a schedule that counts from the run's first step."
    )
    epsilon_ladder: EpsilonLadder | None = None
    exploration_noise: NonNegative | None = None
    target_entropy: Real | None = None
    choice_entropy_share: Fraction | None = None
    temperature: Positive | None = Field(None, description="Unless the agent learns it.")
    optimism: NonNegative | None = None
    alpha: NonNegative | None = None
    options: Kwargs = Field({}, description="A plug-in's options that have one of these names.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_others(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise conflict(
                    str(key)[:200], f"{_FIXED}; a resume takes {', '.join(cls.model_fields)}"
                )
        return given

    @model_validator(mode="after")
    def _refuse_other_options(self) -> Self:
        if others := self.options.keys() - type(self).model_fields:
            raise conflict(f"options.{min(others)[:200]}", _FIXED)
        return self

    def applied_to(self, agent: AgentOptions, document: dict[str, Any]) -> dict[str, Any]:
        """`document` is the agent's, as its spec gives it."""
        changes = self.model_dump(exclude_unset=True)
        options = [name for name in type(self).model_fields if hasattr(agent, name)]
        if getattr(agent, "learn_temperature", False):  # the checkpoint holds it
            options.remove("temperature")
        for name, value in changes.items():
            if name not in options:
                message = f"cannot change for this {agent.type} agent; a resume takes "
                raise invalid(f"agent.{name}", message + ", ".join(options))
            cleared = document.keys() & _CLEARS.get(name, ())
            if value is not None and not cleared & changes.keys():
                document = document | dict.fromkeys(cleared)
            is_partial = isinstance(value, dict) and isinstance(document.get(name), dict)
            document = document | {name: document[name] | value if is_partial else value}
        return document


class Resumption(SpecModel):
    """Changes to the spec on a resume. A new `stop` stretches only a falling learning rate."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"stop": {"env_steps": 200000}, "agent": {"learning_rate": 0.0001}}]
        }
    )

    stop: StopSpec | None = Field(None, description="Replaces all the earlier limits.")
    agent: AgentChanges | None = Field(None, description="Keys left out keep their values.")
    actors: ActorsSpec | None = Field(None, description="Keys left out keep their values.")
    learner: LearnerSpec | None = Field(None, description="Keys left out keep their values.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_others(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if key in ExperimentSpec.model_fields and key not in cls.model_fields:
                inner = next(iter(value), "") if isinstance(value, dict) else ""
                raise conflict(f"{key}.{inner}".rstrip(".")[:200], _FIXED)
        return given

    def applied_to(self, spec: ExperimentSpec) -> dict[str, Any]:
        document = spec.model_dump(mode="json")
        if self._stretches_the_fall(spec):  # or the added updates would all have the final rate
            document["agent"]["learning_rate_over_updates"] = None
        for name, section in self:
            if isinstance(section, AgentChanges):
                document[name] = section.applied_to(spec.agent, document[name])
            elif section is not None:
                document[name] |= section.model_dump(exclude_unset=name != "stop")
        return document

    def _stretches_the_fall(self, spec: ExperimentSpec) -> bool:
        """Whether the learning rate falls over the whole run, whose new length is known."""
        span = spec.agent.learning_rate_over_updates
        if not (span and self.stop and span == spec.run_length.updates):
            return False
        return spec.replace(stop=self.stop).run_length.updates is not None
