import pytest
from pydantic import ValidationError

from tests.support.specs import BANDIT, RECURRENT, resolve


@pytest.mark.parametrize(
    ("sections", "field"),
    [
        ({"replay": {"warmup_steps": 1000, "capacity": 500}}, "replay.warmup_steps"),
        ({"replay": {"warmup_steps": 50_000}}, "replay.warmup_steps"),
        ({"replay": {"capacity": 500}, "actors": {"envs": 256}}, "replay.capacity"),
        ({"replay": {"burn_in": 4}}, "replay.burn_in"),
        ({"replay": {"sequence_length": 1}, "agent": RECURRENT}, "replay.sequence_length"),
        ({"agent": {"batch_size": 63}, "learner": {"replicas": 2}}, "agent.batch_size"),
        ({"agent": {"batch_size": 6}, "learner": {"replicas": 2, "gpus": 2}}, "agent.batch_size"),
        ({"agent": {"distribution": {"v_min": 5, "v_max": 5}}}, "v_max"),
        ({"agent": {"loss": "huber"}}, "loss"),
        (
            {"agent": {"type": "sac", "learn_temperature": False, "target_entropy": 0}},
            "target_entropy",
        ),
        ({"stop": {}}, ""),
        ({"agent": {"type": "bc"}}, "data.offline"),
        ({"agent": {"type": "rce"}, "data": {"demonstrations": "a"}}, "data.examples"),
        ({"agent": {"type": "sqil"}}, "data.examples"),
        ({"data": {"examples": "a"}}, "data.examples"),
        ({"data": {"demonstration_share": 0.5}}, "data.demonstration_share"),
        ({"data": {"demonstrations": "a"}, "agent": {"batch_size": 1}}, "agent.batch_size"),
        ({"data": {"offline": "a"}}, "stop.env_steps"),
        ({"data": {"offline": "a"}, "actors": {"count": 2}}, "actors.count"),
        ({"agent": {"type": "c_learning", "reward_scale": 2}}, "agent.reward_scale"),
        ({"agent": {"type": "cql", "conservatism_learning_rate": 1}}, "conservatism_learning_rate"),
        (
            {"agent": {"type": "sqil", "temperature": 1}, "data": {"examples": "a"}},
            "agent.temperature",
        ),
        ({"actors": {"count": 0}}, "actors.count"),
        (
            {"agent": {"type": "c_learning", "network": {"recurrent": {"sees_reward": True}}}},
            "agent.network.recurrent.sees_reward",
        ),
        ({"agent": {"type": "qt_opt", "search": {"samples": 2}}}, "elites"),
        ({"agent": BANDIT, "replay": {"capacity": 1000, "warmup_steps": 1000}}, "replay.capacity"),
        (
            {"agent": BANDIT | {"encoder_updates": 9}, "stop": {"updates": 9}},
            "agent.encoder_updates",
        ),
        ({"stop": {"mean_return": 5}, "evaluation": {"every_env_steps": None}}, "stop.mean_return"),
        ({"agent": {"value_rescaling": True}}, "value_rescaling"),
        ({"agent": {"epsilon": 0.1, "epsilon_ladder": {}}}, "epsilon"),
        ({"agent": {"auxiliary": [{"type": "reward"}] * 2}}, "auxiliary.1.name"),
        ({"agent": {"auxiliary": [{}]}}, ""),
        ({"agent": {"type": "momentum_dqn", "beta": 0.5, "stage_env_steps": 9}}, "stage_env_steps"),
        ({"agent": BANDIT, "replay": {"samples_per_insert": None}}, "replay.samples_per_insert"),
        ({"agent": BANDIT, "replay": {"capacity": 100}}, "replay.capacity"),
    ],
)
def test_settings_that_would_hang_or_mean_nothing_are_refused(sections, field):
    with pytest.raises(ValidationError) as raised:
        resolve(**sections)
    assert [error["ctx"]["field"] for error in raised.value.errors()] == [field]


def test_a_ridge_of_zero_is_refused():
    with pytest.raises(ValidationError, match="ridge"):
        resolve(BANDIT | {"ridge": 0})
