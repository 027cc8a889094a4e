"""Loading a learner's variables from a checkpoint."""

import keras
import numpy as np
import pytest

from replayforge.api_schema.sections import InitialWeightsSpec
from replayforge.protocol.artifacts import BEST_CHECKPOINT, Artifacts
from replayforge.protocol.messages import Counters
from replayforge.workers.learner import checkpoints
from replayforge.workers.learner.checkpoints import Checkpoint
from replayforge.workers.runtime.errors import (
    CheckpointMismatch,
    Diverged,
    FileDamaged,
)

EXPERIMENT = "0123456789ab"


@pytest.fixture
def artifacts(tmp_path):
    return Artifacts(str(tmp_path), EXPERIMENT)


def test_initial_weights_are_the_ones_asked_for_or_the_damaged_file_is_named(artifacts):
    variables = {"a/0": keras.Variable(0.0)}

    def loaded(choice):
        source = InitialWeightsSpec(experiment=EXPERIMENT, checkpoint=choice)
        checkpoints.load_initial_weights(artifacts.url, source, variables)
        return variables["a/0"].numpy()

    for updates in (1, 2, 3):
        checkpoint = Checkpoint(Counters(updates=updates), {"a/0": np.array(updates, np.float32)})
        artifacts.write(artifacts.checkpoint(checkpoint.position), checkpoint.encode())
    _, twin, newest = artifacts.checkpoints()
    artifacts.write(artifacts.policy("best"), artifacts.read(twin))  # only its manifest is read
    artifacts.write(BEST_CHECKPOINT, b"")
    assert (loaded("best"), loaded("latest")) == (2, 3)
    for name in (twin, newest):
        artifacts.write(name, artifacts.read(name)[:-9])
    for choice, name in (("best", BEST_CHECKPOINT), ("latest", newest)):
        with pytest.raises(FileDamaged, match=f"{name} is damaged; restore it"):
            loaded(choice)


def test_a_checkpoint_is_finite_and_of_the_same_network(artifacts):
    variables = {"a/0": keras.Variable([1.0, 2.0])}
    with pytest.raises(Diverged):
        checkpoints.read_values({"a/0": keras.Variable([1.0, np.nan])})
    latest = InitialWeightsSpec(experiment=EXPERIMENT, checkpoint="latest")
    with pytest.raises(CheckpointMismatch, match="does not exist"):
        checkpoints.load_initial_weights(artifacts.url, latest, variables)
    artifacts.write(
        artifacts.checkpoint(Counters()), checkpoints.encode_without_replay(variables, Counters())
    )
    extended = {"a/0": keras.Variable([0.0, 0.0]), "b/0": keras.Variable(1.0)}
    for other in ({"a/0": keras.Variable([1.0])}, extended):
        with pytest.raises(CheckpointMismatch, match="does not fit"):
            checkpoints.restore(artifacts, other)
    assert checkpoints.load_initial_weights(artifacts.url, latest, extended) == ["a"]
    assert extended["a/0"].numpy().tolist() == [1, 2]
    with pytest.raises(CheckpointMismatch, match="normalize_observations"):
        checkpoints.load_initial_weights(
            artifacts.url, latest, variables | {"normalizer/0": extended["b/0"]}
        )
    with pytest.raises(CheckpointMismatch, match="none of this agent's networks"):
        checkpoints.load_initial_weights(artifacts.url, latest, {"b/0": extended["b/0"]})


def test_a_policy_gains_or_loses_its_deviations_and_fills_a_target_that_the_source_lacks(artifacts):
    def loaded(stored, wanted):
        checkpoint = Checkpoint(values={name: np.float32(x) for name, x in stored.items()})
        artifacts.write(artifacts.checkpoint(checkpoint.position), checkpoint.encode())
        variables = {name: keras.Variable(np.full(np.shape(x), 9.0)) for name, x in wanted.items()}
        source = InitialWeightsSpec(experiment=EXPERIMENT, checkpoint="latest")
        checkpoints.load_initial_weights(artifacts.url, source, variables, amounts=1)
        return {name: variable.numpy().tolist() for name, variable in variables.items()}

    deterministic = {"policy/0": [[1], [2]], "policy/1": [3]}
    gaussian = {"policy/0": [[1, 0], [2, 0]], "policy/1": [3, -2]}
    with_target = deterministic | {f"target_{name}": x for name, x in deterministic.items()}
    assert loaded(deterministic, gaussian) == gaussian
    assert loaded(gaussian, with_target) == with_target
    with_older_target = with_target | {"target_policy/1": [4]}
    assert loaded(with_older_target, with_target) == with_older_target
