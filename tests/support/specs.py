"""Resolved specs from a few settings."""

from replayforge.api_schema.spec import ExperimentSpec

BANDIT = {"type": "neural_linucb"}
RECURRENT = {"network": {"recurrent": {}}}


def resolve(agent=None, **sections):
    base = {"env": {"id": "CartPole-v1"}, "stop": {"env_steps": 50_000}}
    agent = {"type": "rainbow"} | (agent or {})
    return ExperimentSpec.model_validate(base | sections | {"agent": agent})
