"""Real workers that start from another run's weights, or resume with new settings."""

import shutil

import numpy as np
import pytest

from harness.datasets import pendulum_mixed, store
from harness.lockstep import RunFailed
from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.references import read_spec
from replayforge.api_schema.resumption import Resumption
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.policy import archive
from replayforge.protocol import initial_weights
from replayforge.protocol.artifacts import Artifacts, unpack
from replayforge.protocol.keys import Keys
from replayforge.workers.learner.checkpoints import Checkpoint
from tests.stored.make import HERE

STORED = "1dbb7dffb575"  # a recurrent rainbow, with the first release's defaults


@pytest.fixture
def source(tmp_path):
    shutil.copytree(HERE / "format-1/data/artifacts", tmp_path, dirs_exist_ok=True)
    return Artifacts(str(tmp_path), STORED)


def fine_tuning(run, source, **initial):
    """Gives `run` a spec that sets nothing of the network."""
    theirs = ExperimentSpec.model_validate_json(source.files(source.policy("best"))[archive.SPEC])
    document = {
        "env": {"id": theirs.env.id, "kwargs": theirs.env.kwargs},
        "agent": {"type": theirs.agent.type},
        "replay": {"warmup_steps": 900},
        "initial_weights": {"experiment": STORED} | initial,
        "stop": {"env_steps": 1000},
    }
    spec, _ = read_spec(document, lambda _: theirs)
    run.spec = spec.replace_at("initial_weights.experiment", STORED)
    return run


def agreement(policy, run):
    """The share of the run's steps on which the actor did what `policy` would."""
    rows = run.rows()
    acted = rows["position"][1:] > 0
    observations, actions = rows["observation_0"][:-1][acted], rows["action"][1:][acted]
    return np.mean([policy.act(x)[0] for x in observations] == actions)


def test_actors_wait_for_the_pinned_weights_which_outlive_the_source(new_flow_run, source):
    best = source.read(source.policy("best"))
    run = fine_tuning(new_flow_run("CartPole-v1"), source).probe()
    assert (
        run.spec.initial_weights.updates == source.manifest(source.policy("best")).position.updates
    )
    source.delete_all()

    run.launch(Role.ACTOR)
    for _ in range(3):
        run.round()
    assert (run.state.env_steps, run.state.waiting) == (0, {"actor-0": "the first policy"})
    run.launch(Role.LEARNER)
    run.until(lambda state: state.env_steps >= 100)
    run.launch(Role.LEARNER)  # killed before any checkpoint
    run.until(lambda state: state.env_steps >= 200)
    assert run.state.updates == 0
    assert run.client.hget(Keys.of(run.id).policy, "weights") == unpack(best)[archive.WEIGHTS]


def test_a_pin_accepts_no_other_checkpoint(new_flow_run, source):
    with pytest.raises(RunFailed, match="is not the pinned one"):
        fine_tuning(new_flow_run("CartPole-v1"), source, sha256="0" * 64).probe()
    run = fine_tuning(new_flow_run("CartPole-v1"), source).probe()
    run.artifacts.write(initial_weights.COPY, b"")
    pinned = run.spec.initial_weights
    assert initial_weights.read(source.url, pinned, [run.artifacts]).source == pinned


@pytest.mark.parametrize("is_pinned", [True, False], ids=["new", "stored before pins"])
def test_actors_take_the_copied_policy_s_actions_from_the_first_step(new_flow_run, is_pinned):
    agent = {"epsilon": 0, "network": {"hidden": [16], "normalize_observations": False}}
    short = {"stop": {"env_steps": 40}, "replay": {"warmup_steps": 20}}
    first = new_flow_run("CartPole-v1", agent=agent, **short).start().finish()
    sections = {"initial_weights": {"experiment": first.id}, "replay": {"warmup_steps": 900}}
    run = new_flow_run("CartPole-v1", agent=agent, seed=1, **sections).probe()
    if not is_pinned:
        run.spec = run.spec.replace_at("initial_weights.sha256", None)
    run.start().until(lambda state: state.env_steps >= 200)
    assert run.state.updates == 0
    assert agreement(first.policy(), run) == (1 if is_pinned else pytest.approx(0.5, abs=0.15))


def test_sac_starts_with_the_greedy_actions_of_a_cloned_policy(new_run, tmp_path):
    arrays = {name: x[-400:] for name, x in pendulum_mixed(np.random.default_rng(0)).items()}
    store(arrays, str(tmp_path), "swings")
    network = {"hidden": [16], "activation": "relu", "normalize_observations": False}
    cloning = {"data": {"offline": "swings"}, "stop": {"updates": 20}}
    first = new_run("Pendulum-v1", agent={"type": "bc", "network": network}, **cloning)
    cloned = first.start().finish().policy()
    agent = {"type": "sac", "network": network, "learning_rate": 1e-12}
    sections = {"initial_weights": {"experiment": first.id}, "stop": {"updates": 1}}
    run = new_run("Pendulum-v1", agent=agent, replay={"warmup_steps": 20}, **sections)
    tuned = run.start().finish().policy()
    expected = [cloned.act(x)[0] for x in np.float32(arrays["observations"][::40])]
    actual = [tuned.act(x)[0] for x in np.float32(arrays["observations"][::40])]
    assert np.std(expected) > 0.05
    assert np.array(actual) == pytest.approx(np.array(expected), abs=1e-5)


def test_after_a_resume_the_next_update_and_the_actors_use_the_new_settings(new_run):
    """With SGD and a clipped gradient, a step's length is the learning rate times the clip."""
    agent = {"optimizer": "sgd", "max_gradient_norm": 0.01, "reward_scale": 1, "epsilon": 1}
    agent |= {"learning_rate": 0.001, "final_learning_rate": 0}
    replay = {"warmup_steps": 200, "samples_per_insert": 1}
    run = new_run("CartPole-v1", agent=agent, replay=replay, stop={"updates": 1}).start().finish()

    def weights():
        values = Checkpoint.read(run.artifacts, run.artifacts.newest_checkpoint()).values
        return np.concatenate([values[x].ravel() for x in sorted(values) if x.startswith("q/")])

    before, policy = weights(), run.policy("latest")
    assert agreement(policy, run) < 0.7
    run.control.close()
    changes = {"stop": {"updates": 2}, "agent": {"learning_rate": 0.5, "epsilon": 0}}
    run.spec = validate(ExperimentSpec, validate(Resumption, changes).applied_to(run.spec))
    run.open()
    run.start().finish()
    assert np.linalg.norm(weights() - before) == pytest.approx(0.5 * 0.01, rel=1e-3)
    assert agreement(policy, run) == 1


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("offline", "named", "online"),
    [
        ("iql", "auto", "iql"),
        ("td3_bc", "sac", "sac"),
        ("iql", "td3", "td3"),
        ("bc", "auto", "iql"),
    ],
)
def test_going_on_online_starts_with_the_offline_policy(new_run, tmp_path, offline, named, online):
    arrays = {name: x[-400:] for name, x in pendulum_mixed(np.random.default_rng(0)).items()}
    store(arrays, str(tmp_path), "swings")
    network = {"hidden": [16], "normalize_observations": False}
    sections = {"data": {"offline": "swings"}, "stop": {"updates": 300}}
    first = new_run("Pendulum-v1", agent={"type": offline, "network": network}, **sections)
    learnt = first.start().finish().policy()
    run = new_run("Pendulum-v1", agent={"type": online})
    document = run.spec.model_dump(mode="json", include={"env", "learner"}) | {
        "agent": {"type": named, "learning_rate": 1e-12},
        "initial_weights": {"experiment": first.id},
        "replay": {"warmup_steps": 20},
        "evaluation": {"episodes": 1},
        "stop": {"updates": 2},
    }
    spec, _ = read_spec(document, lambda _: first.spec)
    run.spec = spec.replace_at("initial_weights.experiment", first.id)
    tuned = run.start().finish().policy()
    observations = np.float32(arrays["observations"][::40])
    expected, actual = (np.array([p.act(x)[0] for x in observations]) for p in (learnt, tuned))
    assert run.spec.agent.type == online
    assert np.std(expected) > 0.05
    assert actual == pytest.approx(expected, abs=1e-5)
