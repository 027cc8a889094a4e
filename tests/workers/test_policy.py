"""The exported zip is the policy that was trained."""

import json
import subprocess
import sys
import zipfile

import gymnasium
import numpy as np
import pytest
import tensorflow as tf

from replayforge import load_policy
from replayforge._api_schema.spec import ExperimentSpec
from replayforge._policy import codec
from replayforge._policy.policy import answer_for
from replayforge._workers.learner import checkpoints
from replayforge._workers.learner.blueprint import Blueprint
from replayforge._workers.learner.optimizer import Optimizer
from replayforge._workers.ops.noise import FedNoise
from tests.workers.parts import chunk_of, new_table, schema_of


def export(run, folder, choice="latest"):
    path = folder / "policy.zip"
    path.write_bytes(run.artifacts.read(run.artifacts.policy(choice)))
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder / "unzipped")
    return path


def serve_as_tf_serving_does(folder):
    """Through the graph and its restore operation, with none of Python's object loading."""
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        meta = tf.compat.v1.saved_model.load(session, ["serve"], f"{folder}/unzipped/saved_model/1")
    signature = meta.signature_def["serving_default"]
    outputs = {name: info.name for name, info in signature.outputs.items()}
    return lambda **inputs: session.run(
        outputs, {signature.inputs[name].name: value for name, value in inputs.items()}
    )


def trained_algorithm(run):
    algorithm = Blueprint(run.spec, run.environment).build()
    variables = algorithm.variables()
    for name in (name for objective in algorithm.objectives for name in objective.trains):
        state = Optimizer(algorithm.networks[name].weights, run.spec.agent).state
        variables |= {f"optimizer/{name}/{index}": x for index, x in enumerate(state)}
    assert checkpoints.restore(run.artifacts, variables).updates > 0
    return algorithm


def test_normalisation_and_noisy_layers_survive_export_to_a_clean_process(new_run, tmp_path):
    network = {"hidden": [16], "normalize_observations": True}
    agent = {"noisy": True, "learning_rate": 0.01, "reward_scale": 0.5, "network": network}
    run = new_run("FarFromZero", agent=agent, evaluation={"episodes": 50}).start().finish()
    assert run.final_return >= 0.9  # out of reach unless 1000.05 is told from 999.95
    path = export(run, tmp_path)
    observations = 1000 + np.float32(
        [[x, 0.01] for x in (-0.09, -0.06, -0.04, 0.04, 0.05, 0.07, 0.09)]
    )
    script = (
        "import sys, replayforge; policy = replayforge.load_policy(sys.argv[1]);"
        f"print([policy.act(x)[0] for x in {observations.tolist()} * 2]);"
        "assert not {'tensorflow', 'keras', 'gymnasium'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], cwd=tmp_path)
    assert json.loads(printed) == [0, 0, 0, 1, 1, 1, 1] * 2

    policy, algorithm = load_policy(path), trained_algorithm(run)
    values = np.array([answer_for(policy, x, None, None, None).values for x in observations])
    features = algorithm.torso._encoder([observations[:, None]])
    trained = algorithm.head(features, FedNoise(7, {})).numpy()[..., 0] / 0.5
    assert values == pytest.approx(trained, abs=1e-4)
    serve = serve_as_tf_serving_does(tmp_path)
    assert serve(observation_0=observations)["values"] == pytest.approx(values, abs=1e-4)
    assert serve(observation_0=observations[:1])["action"].tolist() == [0]
    loaded = tf.saved_model.load(f"{tmp_path}/unzipped/saved_model/1").signatures["serving_default"]
    assert loaded(observation_0=observations)["values"].numpy() == pytest.approx(values, abs=1e-4)
    stored_spec = (tmp_path / "unzipped/spec.json").read_text()
    assert ExperimentSpec.model_validate_json(stored_spec).model_dump() == run.spec.model_dump()


CASES = [
    ("rainbow", "nested", {"cell": "lstm", "units": 8, "sees_reward": True}, 2),
    ("sac", "image", None, 2),
    *(
        pytest.param(*case, marks=pytest.mark.exhaustive)
        for case in [
            ("dqn", "image", {"cell": "gru", "units": 8}, 1),
            ("c51", "vector", None, 3),
            ("sac", "nested", {"cell": "gru", "units": 8, "sees_reward": True}, 1),
        ]
    ),
]


@pytest.mark.parametrize(("agent", "observations", "recurrent", "frame_stack"), CASES)
def test_an_episode_through_the_export_matches_the_learners_network(
    new_run, tmp_path, agent, observations, recurrent, frame_stack
):
    discrete = agent != "sac"
    actions = "discrete" if discrete else "continuous"
    kwargs = {"observations": observations, "actions": actions, "masked": discrete}
    run = new_run(
        "Shapes",
        kwargs,
        frame_stack,
        agent={"type": agent, "batch_size": 4, "network": {"hidden": [8], "recurrent": recurrent}},
        replay={"sequence_length": 5, "warmup_steps": 60},
        stop={"updates": 10},
    )
    run.start().finish()
    policy, serve = load_policy(export(run, tmp_path)), serve_as_tf_serving_does(tmp_path)
    environment, env = run.environment, gymnasium.make("tests.toy_envs:Shapes-v0", **kwargs)
    (observation, info), reward, state = env.reset(seed=0), 0.0, None
    rows, answers, frames, served = [{}], [], [], {}
    for position in range(5):
        mask = info.get("action_mask")
        answer = answer_for(policy, observation, state, mask, reward)
        leaves = codec.encode_observation(environment, observation)
        frames = [*(frames or [leaves] * frame_stack)[1:], leaves]
        inputs = {
            f"observation_{index}": np.array(stack)[None] if frame_stack > 1 else np.array(stack)
            for index, stack in enumerate(zip(*frames, strict=True))
        }
        inputs |= {"action_mask": [mask]} if discrete else {}
        if recurrent:
            size = run.spec.agent.network.core_state_size + environment.actions.size
            inputs["state"] = served.get("state", np.zeros((1, size)))
            inputs |= {"previous_reward": [reward]} if "sees_reward" in recurrent else {}
        served = serve(**inputs)
        assert served["action"][0] == pytest.approx(answer.action, abs=1e-4)
        assert served["state_value"][0] == pytest.approx(answer.state_value, abs=1e-4)
        if discrete:
            assert [value is not None for value in answer.values] == mask.tolist()
            action = answer.action - 2
        else:
            space = env.action_space
            action = (2 * (answer.action - space.low) / (space.high - space.low) - 1).ravel()
        rows[-1] |= {f"observation_{index}": leaf for index, leaf in enumerate(leaves)}
        answers.append(answer)
        observation, reward, _, _, info = env.step(answer.action)
        state = answer.state
        rows.append({"position": position + 1, "action": action, "reward": reward})

    blueprint, algorithm = Blueprint(run.spec, environment), trained_algorithm(run)
    table = new_table(100, blueprint.shape, schema=schema_of(run))
    table.insert(0, chunk_of(rows, schema_of(run)))
    window = table.store.windows(np.array([0]), blueprint.shape)
    features = algorithm.torso.unroll(blueprint.window(tf.nest.map_structure(tf.constant, window)))
    noise = FedNoise(5, {})
    if discrete:
        values = algorithm.returns.mean(algorithm.head(features(0), noise)).numpy()
        expected = [row[answer.action - 2] for row, answer in zip(values, answers, strict=True)]
    else:
        taken = np.float32([row["action"] for row in rows[1:]])
        expected = tf.minimum(*algorithm.critics(features(0), taken, noise)).numpy()[:, 0]
    assert [answer.state_value for answer in answers] == pytest.approx(expected, abs=1e-4)

    good = {"observation": observation, "action_mask": info.get("action_mask"), "reward": 0}
    bad = {"observation": [[1, 2], [3]], "state": "AAAA", "action_mask": [0, 0, 0]}
    for field, value in bad.items():
        with pytest.raises(codec.InputError, match=f"^{field}"):
            policy.act(**good | {"state": state, field: value})


def test_a_file_that_is_no_policy_is_refused_with_the_cause(tmp_path):
    path = tmp_path / "policy.zip"
    path.write_text("not a zip")
    with pytest.raises(ValueError, match="not a whole Replayforge policy"):
        load_policy(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", '{"format_version": 99, "position": {}}')
    with pytest.raises(ValueError, match="format 99; upgrade"):
        load_policy(path)
