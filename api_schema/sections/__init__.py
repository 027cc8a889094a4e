"""The sections of a spec. The `agent` section is in `api_schema/agents/`."""

from replayforge.api_schema.sections.checkpoint import CheckpointSpec, InitialWeightsSpec
from replayforge.api_schema.sections.data import DataSpec
from replayforge.api_schema.sections.env import EnvSpec, WrapperSpec
from replayforge.api_schema.sections.evaluation import EvaluationSpec
from replayforge.api_schema.sections.replay import ReplaySpec
from replayforge.api_schema.sections.resources import ActorsSpec, LearnerSpec, ResourcesSpec
from replayforge.api_schema.sections.stop import StopSpec

__all__ = [
    "ActorsSpec",
    "CheckpointSpec",
    "DataSpec",
    "EnvSpec",
    "EvaluationSpec",
    "InitialWeightsSpec",
    "LearnerSpec",
    "ReplaySpec",
    "ResourcesSpec",
    "StopSpec",
    "WrapperSpec",
]
