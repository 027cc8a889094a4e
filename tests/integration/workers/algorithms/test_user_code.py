"""A user's encoder, cell and algorithm, through the real workers."""

import numpy as np
import pytest

from harness.lockstep import RunFailed
from replayforge import load_policy
from replayforge.policy.policy import act_with_values
from replayforge.protocol.artifacts import unpack
from tests.support import user_parts
from tests.support.agents import NO_XLA, install_plugins
from tests.support.exports import export, serve_as_tf_serving_does

PARTS = "tests.support.user_parts"
SHORT = {"stop": {"env_steps": 200}, "replay": {"warmup_steps": 100}}


def network(encoder=None, recurrent=None, **kwargs):
    own = encoder and {"import": f"{PARTS}:{encoder}", "kwargs": kwargs}
    return {"network": {"hidden": [16], "encoder": own, "recurrent": recurrent}}


def reasons(run):
    return [note.reason for note in run.reports("noted")]


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    names = ("Ddpg", "Reduced", "Joined", "Endless", "Masking")
    install_plugins(tmp_path, monkeypatch, **{name.lower(): f"{PARTS}:{name}" for name in names})


@pytest.mark.parametrize(
    ("frame_stack", "shapes"),
    [
        (1, {"scalar": [], "flags": [2, 2], "parts": ([3], [5]), "grid": [8, 8, 2]}),
        pytest.param(
            3,
            {"scalar": [3], "flags": [3, 2, 2], "parts": ([3, 3], [3, 5]), "grid": [8, 8, 6]},
            marks=pytest.mark.exhaustive,
        ),
    ],
)
def test_an_encoder_gets_the_observation_in_its_own_structure(new_run, frame_stack, shapes):
    user_parts.SEEN.clear()
    run = new_run(
        "Shapes", {"observations": "nested"}, frame_stack, agent=network("Joined"), learner=NO_XLA
    )
    assert reasons(run.probe()) == []
    assert user_parts.SEEN and all(seen == shapes for seen in user_parts.SEEN)


@pytest.mark.exhaustive
def test_an_imported_cell_trains_exactly_as_the_same_built_in_one(new_run):
    weights = []
    for cell in ({"cell": "lstm"}, {"import": "keras.layers:LSTMCell"}):
        agent = network(recurrent=cell | {"units": 4}) | {"batch_size": 4}
        run = new_run("MemoryChain", agent=agent, **SHORT).start().finish()
        policy = unpack(run.artifacts.read(run.artifacts.policy("latest")))
        weights.append(policy["weights.safetensors"])
    assert run.state.updates and run.spec.agent.network.recurrent.state_size == 8
    assert weights[0] == weights[1]


@pytest.mark.exhaustive
@pytest.mark.parametrize("agent", ["bootstrapped_dqn", "neural_linucb", "sac", "drq", "c_learning"])
def test_an_own_encoder_and_cell_work_in_each_family(new_run, agent):
    is_discrete = agent in ("bootstrapped_dqn", "neural_linucb")
    kwargs = {"actions": "discrete" if is_discrete else "continuous", "goals": "c_" in agent}
    kwargs["observations"] = "image" if agent == "drq" else "vector"
    own = network("Joined", {"import": "keras.layers:SimpleRNNCell", "units": 4})
    options = own | {"type": agent, "batch_size": 4}
    run = new_run("Shapes", kwargs, agent=options, **SHORT).start().finish()
    assert run.state.updates and "needs_tensorflow" not in reasons(run)


def test_what_litert_lacks_runs_in_a_tensorflow_process(new_run, tmp_path):
    agent = network("Joined", operation="beyond_litert") | {"learning_rate": 0.01}
    agent["network"]["normalize_observations"] = True
    run = new_run("FarFromZero", agent=agent, evaluation={"episodes": 50}, learner=NO_XLA)
    run.start().finish()
    [warning] = run.reports("noted")
    assert warning.reason == "needs_tensorflow" and "it lacks Asinh" in warning.message
    assert run.final_return >= 0.9

    policy, observation = load_policy(export(run, tmp_path)), np.float32([1000.07, 1000])
    answer = act_with_values(policy, observation, None, None, None)
    served = serve_as_tf_serving_does(tmp_path)(observation_0=observation[None])
    assert answer.action == 1 and answer.values == pytest.approx(served["values"][0], abs=1e-4)

    child = policy._graph._engine._child
    child.kill()
    child.wait()
    assert act_with_values(policy, observation, None, None, None) == answer
    child = policy._graph._engine._child
    del policy
    assert child.poll() is not None


@pytest.mark.exhaustive
def test_what_xla_lacks_trains_without_it(new_run):
    run = new_run("Count", agent=network("Joined", operation="beyond_xla"), **SHORT)
    assert run.start().finish().state.updates == 50
    assert "not_compiled" in reasons(run) and not run.spec.learner.jit_compile


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (network("Joined", size=3), "network.encoder: TypeError.*unexpected keyword.*size"),
        (network("Joined", operation="unflattened"), r"must return one tensor \[N, F\]"),
        (network("Joined", operation="python"), "no policy can hold a tf.py_function"),
        (network("Joined", operation="fixed_batch"), "agent.network.encoder"),
        (network("Loss"), "neither a subclass of keras.Layer nor defined in"),
        (network(recurrent={"import": "absent:Cell"}), "No module named 'absent'.*PYTHONPATH"),
        (network(recurrent={"import": f"{PARTS}:WideCell", "units": 4}), r"widths \[\[8\], \[4"),
        ({"type": "lab.absent"}, "no installed package has.*there are: .*lab.ddpg"),
        ({"type": "lab.joined"}, "not a subclass of replayforge.Algorithm"),
        ({"type": "lab.ddpg", "options": {"noise": 1}}, "agent.options.noise: unknown key"),
        ({"type": "lab.ddpg", "auxiliary": [{"type": "reward"}]}, "needs `features` and `values`"),
        ({"type": "lab.endless"}, "agent.options.clip: should be a finite number"),
        ({"type": "lab.reduced"}, r"actor_loss\).*steps must have the shape \[N\]"),
    ],
)
def test_the_probe_refuses_code_that_cannot_work(new_run, plugins, agent, cause):
    with pytest.raises(RunFailed, match=f"(?s)probe-0: .*{cause}") as refusal:
        new_run("Endless", {"continuous": "type" in agent}, agent=agent).probe()
    assert refusal.value.failure.reason == "plugin_invalid"


def test_a_plugin_meets_only_the_actions_that_it_takes(new_run, plugins):
    with pytest.raises(RunFailed, match="cannot take discrete actions"):
        new_run("Endless", agent={"type": "lab.ddpg"}).probe()


def test_a_plugins_masked_values_do_not_spoil_its_policy(new_run, plugins):
    run = new_run("Trap", agent={"type": "lab.masking"}, learner=NO_XLA, **SHORT).start().finish()
    answer = act_with_values(run.policy(), 1, None, [1, 0], None)
    assert answer.action == 0 and answer.values[1] is None
