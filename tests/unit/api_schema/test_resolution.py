import pytest
from pydantic import ValidationError

from harness import CHECKOUT
from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.agents.support import FEATURES, UNSUPPORTED
from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.spec import ExperimentSpec

EXAMPLES = CHECKOUT / "examples"
BANDIT = {"type": "neural_linucb"}
RECURRENT = {"network": {"recurrent": {}}}


def resolve(agent=None, **sections):
    base = {"env": {"id": "CartPole-v1"}, "stop": {"env_steps": 50_000}}
    agent = {"type": "rainbow"} | (agent or {})
    return ExperimentSpec.model_validate(base | sections | {"agent": agent})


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
    options["learning_rate"] = 5e-4
    dqn = resolve({"type": "dqn"} | options, replay={"priority_exponent": 0.5})
    ignored = {"name": True, "agent": {"type"}}
    assert dqn.model_dump(exclude=ignored) == resolve().model_dump(exclude=ignored)


def test_every_agent_has_an_example():
    specs = (parse_document(path.read_bytes()) for path in EXAMPLES.glob("agents/*.yaml"))
    assert {spec["agent"]["type"] for spec in specs} == set(AGENT_TYPES)


SWITCHES = {
    "recurrence": {"agent": RECURRENT},
    "priorities": {"replay": {"priority_exponent": 0.5}},
    "n_step": {"agent": {"n_step": 3}},
    "discounting": {"agent": {"gamma": 0.9}},
    "action_masks": {"agent": {"action_masks": True}},
    "auxiliary_losses": {"agent": {"auxiliary": [{"type": "reward"}]}},
    "replicas": {"learner": {"replicas": 2}},
    "dict_observations": {},
    "images": {},
    "offline": {"data": {"offline": "any"}},
    "demonstrations": {"data": {"demonstrations": "any"}},
}


@pytest.mark.parametrize("agent", AGENT_TYPES)
def test_a_pair_is_refused_with_its_reason_exactly_when_the_table_says_so(agent):
    for feature in FEATURES:
        document = {"env": {"id": "Any-v0"}, "stop": {"updates": 1}} | SWITCHES[feature]
        document["agent"] = {"type": agent} | document.get("agent", {})
        needed = dict.fromkeys(AGENT_TYPES[agent].needs_data[:1], "any")
        document["data"] = needed | document.get("data", {})
        if reason := UNSUPPORTED.get((agent, feature)):
            with pytest.raises(InvalidInput) as raised:
                validate(ExperimentSpec, document)
            (fault,) = raised.value.faults
            assert fault.field == FEATURES[feature].field
            assert fault.message.endswith(reason)
        else:
            resolved = validate(ExperimentSpec, document).model_dump()
            assert validate(ExperimentSpec, resolved).model_dump() == resolved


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


def test_an_imported_auxiliary_loss_is_subject_to_the_allow_list():
    spec = resolve({"auxiliary": [{"type": "reward"}, {"import": "lab.losses:Smooth"}]})
    assert spec.imported_modules() == {"agent.auxiliary.1.import": "lab.losses"}


def test_a_ridge_of_zero_is_refused():
    with pytest.raises(ValidationError, match="ridge"):
        resolve(BANDIT | {"ridge": 0})


def test_a_bandits_defaults_make_room_for_its_queue_and_its_second_phase():
    assert resolve(BANDIT | {"batch_size": 1}).replay.samples_per_insert == 2
    assert (
        resolve(BANDIT, replay={"warmup_steps": 10**5}, stop={"seconds": 1}).replay.capacity > 2e5
    )
    assert resolve(BANDIT | {"auxiliary": []}, stop={"updates": 500}).agent.encoder_updates == 125


@pytest.mark.parametrize("agent", AGENT_TYPES)
def test_an_agent_is_listed_as_lacking_just_the_options_that_it_lacks(agent):
    for feature, option in {
        "action_masks": "action_masks",
        "auxiliary_losses": "auxiliary",
    }.items():
        assert ((agent, feature) in UNSUPPORTED) == (option not in AGENT_TYPES[agent].model_fields)
