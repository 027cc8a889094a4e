"""Every agent with every feature on and off, and every two features in all four ways.

The quick tier runs one case for each agent, without XLA. The exhaustive tier compiles them all.
"""

import itertools

import gymnasium
import numpy as np
import pytest
import safetensors.numpy

from harness.datasets import store
from replayforge import load_policy
from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.agents.support import UNSUPPORTED
from replayforge.policy import archive, codec
from replayforge.policy.constant_weights import ConstantWeights
from replayforge.policy.engines import LiteRt
from replayforge.policy.policy import act_with_values
from replayforge.protocol.keys import Keys
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.devices import Devices
from tests.support.agents import act, windows_of
from tests.support.exports import export, serve_as_tf_serving_does
from tests.support.parts import (
    items,
    new_replay_buffer,
    trained_agent,
    two_devices,
    values_of,
    window_from,
)
from tests.toy_envs import played_at_random

FEATURES = [
    "recurrence",
    "priorities",
    "action_masks",
    "images",
    "replicas",
    "n_step",
    "auxiliary_losses",
    "frame_stack",
    "offline",
    "demonstrations",
]
# Recurrence, images and replicas take the most time, so few cases have them. Without "images",
# observations are a vector, or with "dict" a Dict of every kind of leaf.
QUICK_CASES = {
    "dqn": "recurrence priorities images replicas n_step auxiliary_losses offline",
    "c51": "priorities action_masks images frame_stack demonstrations hindsight",
    "qr_dqn": "priorities action_masks n_step frame_stack",
    "rainbow": "action_masks images frame_stack offline demonstrations",
    "ape_x": "action_masks replicas n_step auxiliary_losses frame_stack demonstrations",
    "r2d2": "recurrence priorities action_masks auxiliary_losses frame_stack demonstrations "
    "hindsight",
    "munchausen_dqn": "action_masks auxiliary_losses frame_stack demonstrations",
    "momentum_dqn": "n_step offline demonstrations",
    "coupled_dqn": "priorities n_step auxiliary_losses",
    "bootstrapped_dqn": "priorities frame_stack",
    "dqn_ids": "demonstrations dict",
    "c51_ids": "priorities n_step auxiliary_losses frame_stack demonstrations",
    "qr_dqn_ids": "priorities n_step",
    "neural_linucb": "action_masks",
    "sac": "priorities dict",
    "xqc": "recurrence priorities n_step",
    "simba_v2": "replicas frame_stack hindsight",
    "tqc": "action_masks demonstrations",
    "td3": "recurrence frame_stack demonstrations",
    "drq": "images n_step demonstrations",
    "qt_opt": "priorities n_step frame_stack demonstrations",
    "iql": "priorities action_masks n_step",
    "td3_bc": "priorities offline",
    "cql": "frame_stack offline hindsight",
    "bc": "action_masks replicas frame_stack offline demonstrations",
    "rce": "n_step frame_stack dict",
    "sqil": "priorities frame_stack",
    "c_learning": "demonstrations",
}
STEPS = 4


def cases():
    """For each agent, a pattern of features and its complement."""
    rng = np.random.default_rng(0)
    for agent in AGENT_TYPES:
        pattern = dict(zip(FEATURES, rng.permutation([True, False] * 5), strict=True))
        for side in (True, False):
            yield (
                agent,
                [f for f in FEATURES if pattern[f] == side and (agent, f) not in UNSUPPORTED],
            )


def test_the_cases_cover_every_pair():
    for agent, feature in itertools.product(AGENT_TYPES, FEATURES):
        seen = {feature in on for name, on in cases() if name == agent}
        assert seen == {False, (agent, feature) not in UNSUPPORTED}
    for first, second in itertools.combinations(FEATURES, 2):
        assert len({(first in on, second in on) for _, on in cases()}) == 4


def test_the_quick_cases_cover_every_agent_and_every_pair():
    assert QUICK_CASES.keys() == AGENT_TYPES.keys()
    for first, second in itertools.combinations(FEATURES, 2):
        assert len({(first in on, second in on) for on in QUICK_CASES.values()}) == 4


def parameters():
    for agent, features in QUICK_CASES.items():
        yield pytest.param(agent, features.split(), False, id="-".join([agent, *features.split()]))
    for agent, on in cases():
        name = "-".join([agent, *on, "xla"])
        yield pytest.param(agent, [*on, "dict"], True, id=name, marks=pytest.mark.exhaustive)


@pytest.mark.parametrize(("agent", "on", "xla"), list(parameters()))
def test_it_trains_and_exports_what_it_trained(new_run, tmp_path, monkeypatch, agent, on, xla):
    kind = AGENT_TYPES[agent]
    kwargs = {
        "observations": "image" if "images" in on else "nested" if "dict" in on else "vector",
        "actions": "discrete" if "action_masks" in on else kind.action_kinds[agent == "bc"],
        "masked": "action_masks" in on,
        "goals": "paid" if "hindsight" in on else agent == "c_learning",
    }
    cell = {"cell": "gru" if "n_step" in on else "lstm", "units": 8}
    cell["sees_reward"] = kind.uses_rewards
    network = {"hidden": [8], "recurrent": cell if "recurrence" in on else None}
    options = {"type": agent, "batch_size": 4, "network": network, "n_step": 1 + ("n_step" in on)}
    if "auxiliary_losses" in on:
        options["auxiliary"] = [{"type": "reward"}, {"type": "observation_change"}]
    if "encoder_updates" in kind.model_fields:
        options["encoder_updates"] = 5
    if "replicas" in on:
        monkeypatch.setattr(Devices, "claim", lambda spec, share: Devices(two_devices(), share))
    data = {field: "played" for field in ("offline", "demonstrations") if field in on}
    if kind.needs_data and not data.keys() & kind.needs_data:
        data[kind.needs_data[-1 * (kwargs["actions"] == "discrete")]] = "played"
    if data:
        store(played_at_random(**kwargs), str(tmp_path), "played")
    replay = {
        "sequence_length": STEPS,
        "warmup_steps": 0 if "offline" in data else 60,
        "priority_exponent": 0.5 * ("priorities" in on),
        "hindsight": {} if "hindsight" in on else None,
    }
    frame_stack = 1 + ("frame_stack" in on)
    sections = {"replay": replay, "data": data, "learner": {"jit_compile": xla}}
    if not xla and "offline" not in data:  # most actors then share the exported policy's graph
        sections["actors"] = {"envs": 1}
    stop = {"updates": 40 if xla else 12}
    run = new_run("Shapes", kwargs, frame_stack, agent=options, stop=stop, **sections)
    run.start().finish()

    losses = [r.point.values["loss"] for r in run.reports("measured") if "loss" in r.point.values]
    assert losses
    assert np.isfinite(losses).all()
    curves = {name for report in run.reports("measured") for name in report.point.values}
    assert ("value" in curves) == (agent != "bc")
    if "offline" not in data:
        assert {"policy_lag", "samples_per_insert"} <= curves
        adds_noise = agent in ("td3", "td3_bc", "iql") and kwargs["actions"] == "continuous"
        assert bool({"entropy", "epsilon"} & curves) == (agent != "bc" and not adds_noise)
    assert "update_skipped" not in [note.reason for note in run.reports("noted")]

    initial, trained = AgentBuilder(run.spec, run.environment).build(), trained_agent(run)
    before, after = values_of(initial), values_of(trained)
    changed = {name.partition("/")[0] for name in before if (before[name] != after[name]).any()}
    assert changed >= {name for objective in trained.objectives for name in objective.trains}
    assert "prior" not in changed

    experience = new_replay_buffer(run)
    experience.restore_priorities({})
    weights = experience.table.weights(items(experience.table))
    assert (len(set(weights)) > 10) == ("priorities" in on)

    env = gymnasium.make("tests.toy_envs:Shapes-v0", **kwargs)
    check_export(run, trained, env, tmp_path)
    if "offline" not in data:
        check_actors_graph(run)


def check_actors_graph(run):
    """With only the weights that actors are sent, it acts as the exported policy does."""
    graph, sent = run.client.hmget(Keys.of(run.id).policy, ["graph", "weights"])
    files = run.artifacts.files(run.artifacts.policy("latest"))
    weights, sent = safetensors.numpy.load(files[archive.WEIGHTS]), safetensors.numpy.load(sent)
    actor, policy = LiteRt(graph), LiteRt(files[archive.GRAPH])
    rng = np.random.default_rng(0)
    inputs = {
        name: rng.uniform(0, 1, x.shape).astype(x.dtype) if x.dtype == np.float32 else x + True
        for name, x in policy.zero_inputs.items()
    }
    policy.feed(inputs | weights)
    sent = {name: weights[name] for name in sent}
    with_constants = LiteRt(ConstantWeights(graph, sent).model(sent))
    assert with_constants.zero_inputs.keys() == actor.zero_inputs.keys() - sent.keys()
    expected = policy.run(["action", "state"])
    for engine in (actor, with_constants):
        engine.feed({k: np.resize(inputs[k], x.shape) for k, x in engine.zero_inputs.items()})
        engine.feed(sent)
        for name, output in engine.run(["action", "state"]).items():
            assert output[0] == pytest.approx(expected[name][0], abs=1e-4)
    if run.spec.agent.type == "sac":
        assert len(sent) < len(weights)


def check_export(run, agent, env, folder):
    """One episode through LiteRT, step by step; the SavedModel; and the learner's unroll."""
    policy, serve = load_policy(export(run, folder)), serve_as_tf_serving_does(folder)
    environment, stack = run.environment, run.environment.frame_stack
    (observation, info), reward, state = env.reset(seed=0), 0.0, None
    rows, answers, frames, served = [{}], [], [], {}
    for position in range(STEPS):
        mask = info.get("action_mask")
        answer = act_with_values(policy, observation, state, mask, reward)
        leaves = codec.encode_observation(environment, observation)
        frames = [*(frames or [leaves] * stack)[1:], leaves]
        inputs = {
            f"observation_{index}": np.array(leaf)[None] if stack > 1 else np.array(leaf)
            for index, leaf in enumerate(zip(*frames, strict=True))
        }
        if mask is not None:
            inputs["action_mask"], rows[-1]["action_mask"] = [mask], mask
            assert not answer.values or [x is not None for x in answer.values] == mask.tolist()
        if size := agent.acting_torso.state_size:
            inputs["state"] = served.get("state", np.zeros((1, size)))
        if agent.acting_torso.sees_reward:
            inputs["previous_reward"] = [reward]
        served = serve(**inputs)
        assert served["action"][0] == pytest.approx(answer.action, abs=1e-4)
        assert served.get("state_value", [None])[0] == pytest.approx(answer.state_value, abs=1e-4)
        rows[-1] |= {f"observation_{index}": leaf for index, leaf in enumerate(leaves)}
        answers.append(answer)
        observation, reward, _, _, info = env.step(answer.action)
        state = answer.state
        rows.append(
            {"position": position + 1, "action": stored(env, answer.action), "reward": reward}
        )

    builder = AgentBuilder(run.spec, environment)
    window = window_from(builder, windows_of(builder, rows, [0]))
    features = agent.acting_torso.unroll(window)(0)
    choice = act(agent, features, mask=window.mask(), frames=window.frames_at(0))
    assert choice.action.numpy() == pytest.approx(window.action.numpy(), abs=1e-4)
    values = [None] * STEPS
    if choice.state_value is not None:
        values = agent.reward_scale.unscaled(choice.state_value).numpy().tolist()
    assert values == pytest.approx([answer.state_value for answer in answers], abs=1e-4)

    good = {"observation": observation, "action_mask": info.get("action_mask"), "reward": 0}
    bad = {"observation": [[1, 2], [3]], "state": "AAAA", "action_mask": [0, 0, 0]}
    for field, value in bad.items():
        with pytest.raises(codec.InputError, match=f"^{field}"):
            policy.act(**good | {"state": state, field: value})


def stored(env, action):
    space = env.action_space
    if isinstance(space, gymnasium.spaces.Discrete):
        return action - space.start
    return (2 * (action - space.low) / (space.high - space.low) - 1).ravel()
