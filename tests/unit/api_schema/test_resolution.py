import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.environment import EnvironmentSpec, RewardRange
from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.resolution import resolve_for_environment
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.cli.specs import apply_overrides
from tests.support.specs import BANDIT, RECURRENT, resolve


def test_defaults_follow_the_other_settings():
    plain, recurrent = resolve(), resolve(RECURRENT)
    assert (plain.steps_per_batch, plain.replay.samples_per_insert) == (64, 32)
    assert (recurrent.replay.sequence_length, recurrent.replay.burn_in) == (16, 4)
    assert recurrent.steps_per_batch / recurrent.replay.samples_per_insert == 8
    assert resolve(learner={"replicas": 3}).agent.batch_size == 66
    assert resolve(stop={"env_steps": 7}).replay.warmup_steps == 3
    assert resolve(replay={"warmup_steps": 200_000}, stop={"seconds": 1}).replay.capacity == 200_000
    assert resolve(replay={"samples_per_insert": None}).replay.samples_per_insert is None


@pytest.mark.parametrize(
    ("stop", "horizon"),
    [({"env_steps": 50_000}, 50_000), ({"updates": 2000}, 5000), ({"seconds": 60}, 100_000)],
)
def test_schedules_resolve_to_steps_and_a_new_budget_leaves_them_alone(stop, horizon):
    spec = resolve({"type": "dqn"}, stop=stop)
    longer = ExperimentSpec.model_validate(spec.model_dump() | {"stop": {"env_steps": 10**7}})
    for each in (spec, longer):
        assert each.replay.importance_exponent.over_env_steps == horizon
        points = (0, horizon / 10, horizon)
        assert [each.agent.epsilon.at(x) for x in points] == pytest.approx([1, 0.525, 0.05])


def test_rainbow_is_dqn_with_its_options_on():
    options = {"double": True, "dueling": True, "noisy": True, "n_step": 3, "distribution": {}}
    options |= {"learning_rate": 5e-4, "final_learning_rate": 1e-5}
    dqn = resolve({"type": "dqn"} | options, replay={"priority_exponent": 0.5})
    ignored = {"name": True, "agent": {"type"}}
    assert dqn.model_dump(exclude=ignored) == resolve().model_dump(exclude=ignored)


def test_presets_keep_their_parts_when_a_spec_sets_a_neighbour():
    r2d2 = resolve({"type": "r2d2", "network": {"hidden": [8]}})
    assert (r2d2.agent.network.recurrent.cell, r2d2.agent.value_rescaling) == ("lstm", True)
    assert (r2d2.agent.loss, r2d2.agent.epsilon, r2d2.replay.burn_in) == ("squared", None, 4)
    assert resolve({"type": "ape_x", "epsilon": 0.1}).agent.epsilon_ladder is None
    assert (
        resolve({"type": "qr_dqn", "distribution": {"quantiles": 5}}).agent.distribution.quantiles
        == 5
    )
    atari = resolve(env={"id": "ALE/Pong-v5", "preprocessing": "atari"})
    assert (atari.env.frame_stack, atari.agent.reward_clip) == (4, 1)


@pytest.mark.parametrize(
    ("agent", "clip"),
    [
        ({"type": "r2d2"}, None),
        ({"type": "dqn", "value_rescaling": True}, None),
        ({"type": "r2d2", "value_rescaling": False}, 1),
        ({"type": "r2d2", "distribution": {"atoms": 5}}, 1),
        ({"type": "r2d2", "reward_clip": 1}, 1),
    ],
)
def test_atari_rewards_are_clipped_unless_values_are_rescaled(agent, clip):
    spec = resolve(agent, env={"id": "ALE/Pong-v5", "preprocessing": "atari"})
    assert spec.agent.reward_clip == clip
    assert ExperimentSpec.model_validate_json(spec.model_dump_json()).agent.reward_clip == clip


@pytest.mark.parametrize(
    ("agent", "sections"),
    [
        ({"distribution": {}}, {}),
        ({}, {"replay": {"hindsight": {}}}),
        ({}, {"replay": {"priority_exponent": 0}}),
        ({}, {"data": {"offline": "logs"}, "stop": {"updates": 9}}),
    ],
)
@pytest.mark.parametrize("agent_type", ["ape_x", "r2d2"])
def test_actors_give_first_priorities_where_they_can(agent_type, agent, sections):
    assert resolve({"type": agent_type}).replay.actor_priorities
    assert not resolve({"type": "dqn"}, replay={"priority_exponent": 1}).replay.actor_priorities
    agent = agent | {"type": agent_type}
    assert not resolve(agent, **sections).replay.actor_priorities
    replay = sections.get("replay", {}) | {"actor_priorities": True}
    with pytest.raises(ValueError, match=r"has no effect|needs dqn|cannot be used"):
        resolve(agent, **sections | {"replay": replay})


def test_a_bandits_defaults_make_room_for_its_queue_and_its_second_phase():
    assert resolve(BANDIT | {"batch_size": 1}).replay.samples_per_insert == 2
    assert (
        resolve(BANDIT, replay={"warmup_steps": 10**5}, stop={"seconds": 1}).replay.capacity > 2e5
    )
    assert resolve(BANDIT | {"auxiliary": []}, stop={"updates": 500}).agent.encoder_updates == 125


OPTIONS = [
    "agent.network.recurrent={}",
    "agent.batch_size=48",
    "actors.count=64",
    "learner.replicas=3",
    "stop={updates: 1000}",
    "stop={seconds: 5}",
    "replay.samples_per_insert=null",
    "evaluation.every_updates=50",
    "env.wrappers=[{import: 'a.b:c', kwargs: {x: 1e-4}}]",
]


@given(st.sampled_from(list(AGENT_TYPES)), st.lists(st.sampled_from(OPTIONS)))
def test_resolving_a_resolved_spec_changes_nothing(agent_type, options):
    assume(agent_type != "neural_linucb" or "replay.samples_per_insert=null" not in options)
    for field in AGENT_TYPES[agent_type].needs_data[:1]:
        of_actors = ("actors.", "replay.warmup", "replay.samples") if field == "offline" else ()
        options = [option for option in options if not option.startswith(of_actors)]
        options = ["stop={updates: 9}", f"data.{field}=any", *options]
    base = {
        "env": {"id": "CartPole-v1"},
        "agent": {"type": agent_type},
        "stop": {"env_steps": 5000},
    }
    resolved = validate(ExperimentSpec, apply_overrides(base, options)).model_dump(mode="json")
    assert validate(ExperimentSpec, resolved).model_dump(mode="json") == resolved


@pytest.mark.parametrize("agent", ["dqn", "munchausen_dqn", "dqn_ids"])
def test_a_null_loss_means_the_default(agent):
    assert resolve({"type": agent, "loss": None}).agent.loss == "squared"


@pytest.mark.parametrize("agent", AGENT_TYPES)
def test_the_probes_step_gives_a_new_spec_and_a_repeat_changes_nothing(agent):
    spec = ExperimentSpec.defaults_for(agent)
    environment = EnvironmentSpec(
        observations=[],
        actions={"kind": "continuous", "shape": [1], "dtype": "float32", "low": [0], "high": [1]},
        rewards=dict.fromkeys(RewardRange.model_fields, 0),
    )
    probed = resolve_for_environment(spec, environment, time_limit=200)
    assert probed.evaluation.max_episode_steps == 200
    assert spec == ExperimentSpec.defaults_for(agent)
    assert resolve_for_environment(probed, environment, time_limit=300) == probed
    assert ExperimentSpec.model_validate_json(probed.model_dump_json()) == probed


@pytest.mark.parametrize(
    ("agent", "given", "expected"),
    [
        ("tqc", {"huber_threshold": 0}, ("quantile", 25)),
        ("tqc", {"quantiles": 50}, ("quantile", 50)),
        ("xqc", {"v_min": -5}, ("categorical", 101)),
        ("xqc", {"type": "quantile"}, ("quantile", 32)),
    ],
)
def test_a_partial_distribution_keeps_the_rest_of_its_preset(agent, given, expected):
    distribution = resolve({"type": agent, "distribution": given}).agent.distribution
    assert (distribution.type, distribution.width) == expected
