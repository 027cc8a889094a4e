"""Training in bfloat16 against training in float32."""

import numpy as np
import pytest
import tensorflow as tf

from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.exporter import Exporter
from tests.support.parts import fixed_batches, new_trainer, two_devices, values_of, warm_up

SGD = {"optimizer": "sgd", "learning_rate": 0.05, "batch_size": 16}
CASES = {
    "recurrent_rainbow_on_pixels": {
        "kwargs": {"observations": "image"},
        "agent": SGD | {"type": "rainbow", "network": {"hidden": [16], "recurrent": {"units": 8}}},
        "replay": {"sequence_length": 2, "burn_in": 0},
    },
    "td3": {
        "kwargs": {"actions": "continuous"},
        "agent": SGD | {"type": "td3", "policy_every_updates": 2},
    },
    "qt_opt": {"kwargs": {"actions": "continuous"}, "agent": SGD | {"type": "qt_opt"}},
}


def in_bfloat16(run):
    return run.spec.replace_at("learner.precision", "bfloat16")


def changes_at_each_update(trainer, batches):
    states = [values_of(trainer)]
    for update in range(2):
        trainer.train(batches, update, 1)
        states.append(values_of(trainer))
    trained = (value for name, value in states[-1].items() if not name.startswith("normalizer"))
    assert {str(value.dtype) for value in trained} == {"float32"}
    return [{name: state[name] - states[0][name] for name in state} for state in states[1:]]


@pytest.mark.parametrize(
    ("case", "devices"),
    [
        ("td3", 2),
        pytest.param("recurrent_rainbow_on_pixels", 1, marks=pytest.mark.exhaustive),
        pytest.param("recurrent_rainbow_on_pixels", 2, marks=pytest.mark.exhaustive),
        pytest.param("qt_opt", 1, marks=pytest.mark.exhaustive),
    ],
)
def test_bfloat16_takes_nearly_the_steps_of_float32(new_run, case, devices):
    run = warm_up(new_run("Shapes", **CASES[case]))
    trainer = new_trainer(run)
    batches = fixed_batches(run, trainer)
    _, exact = changes_at_each_update(trainer, batches)
    run.spec = in_bfloat16(run)
    trainer = new_trainer(run, two_devices() if devices == 2 else None)
    first, rounded = changes_at_each_update(trainer, batches)

    for network in {name for each in trainer.agent.objectives for name in each.trains}:
        names = [name for name in exact if name.startswith(f"{network}/")]
        wanted, got = (
            np.concatenate([x[name].ravel() for name in names]) for x in (exact, rounded)
        )
        error, size = np.linalg.norm(got - wanted), np.linalg.norm(wanted)
        assert 1e-4 * size < error < 0.1 * size, network
    if case == "td3":
        assert first["critics/0"].any()
        assert not first["policy/0"].any()


def test_the_policy_is_the_same_graph_whatever_the_precision(new_run):
    run = new_run("Shapes", actors={"envs": 1})
    run.probe()
    graphs = [
        Exporter(AgentBuilder(x, run.environment)).actors_graph
        for x in (run.spec, in_bfloat16(run))
    ]
    types = [
        [tensor["dtype"] for tensor in tf.lite.Interpreter(model_content=x).get_tensor_details()]
        for x in graphs
    ]
    assert types[0] == types[1]
