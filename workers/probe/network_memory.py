"""What a run's networks take in each process at its peak. `benchmarks/speed/memory.py` measures
the factors here, which count the copies that are alive at once."""

from typing import NamedTuple

import numpy as np

from replayforge.api_schema.agents.sizes import Networks, Parts, Size
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.replay.calls import pixels_per_step, updates_per_call
from replayforge.workers.replay.store import WindowShape

_FLOAT = 4
_SAVED_COPIES = 4  # of all variables: read, serialized, as bytes, and zipped
_PIXEL_COPIES = 4  # as floats, outside XLA's scratch space
_BATCH_COPIES = 5  # sampled, staged and in use, and sliced and stacked by the update
# TensorFlow pools blocks of this size and more. Batches in the pool split up the scratch space
# that an update has freed, so that the next update takes a second one.
_POOLED_BYTES = 2**18
_SCRATCH_COPIES, _SCRATCH_COPIES_IF_POOLED = 1.25, 2.1
_ROUNDING = 1.25  # allocators round up by as much

# The trainer's, the exporter's, and those that are saved.
LEAST_BYTES_PER_WEIGHT = _FLOAT * (2 + _SAVED_COPIES)


class TooManyWeights(BaseException):
    """Stops a build. Not an `Exception`, which Keras or a user's code would reword or swallow."""


class NetworkBytes(NamedTuple):
    learner: int
    actor: int
    evaluator: int
    redis: int


def described_networks(spec: ExperimentSpec, environment: EnvironmentSpec) -> Networks:
    rows_per_step = 1 + spec.agent.n_step / spec.replay.sequence_length
    return spec.agent.networks(Parts(spec.agent.network, environment, rows_per_step))


def network_bytes(
    spec: ExperimentSpec, environment: EnvironmentSpec, size: Size, replicas: int
) -> NetworkBytes:
    """`size` is the sum of the agent's networks."""
    moments = 2 * size.trained * (spec.agent.optimizer == "adam")
    variables = size.weights + moments
    snapshot = variables + 2 * size.acting  # a policy holds its weights in two formats
    # Replicas also join the gradients, sum them and split them.
    gradients = size.trained * (2 + 3 * (replicas > 1))
    exporter = size.weights + 2 * size.acting
    learner = (1 + _SAVED_COPIES) * variables + gradients + exporter
    # An actor has them as Redis's reply, as arrays, and in LiteRT before and after packing.
    actor = 4.8 * size.acting + 2 * spec.actors.envs * size.widest
    # The evaluator has a snapshot zipped and unzipped, the best policy, and its own LiteRT.
    evaluator = 2 * snapshot + 5.5 * size.acting
    # Redis has the old weights, the new ones twice as they arrive, and a reply to each actor.
    redis = (3 + spec.actors.count) * size.acting * _ROUNDING if spec.actors.count else 0
    return NetworkBytes(
        learner=round(_FLOAT * learner + _update_bytes(spec, environment, size) / replicas),
        actor=round(_FLOAT * actor),
        evaluator=round(_FLOAT * evaluator),
        redis=round(_FLOAT * redis),
    )


def _update_bytes(spec: ExperimentSpec, environment: EnvironmentSpec, size: Size) -> float:
    """Batches, and what an update computes from one."""
    shape, leaves = WindowShape.of(spec), environment.observations
    frame = sum(leaf.size * np.dtype(leaf.dtype).itemsize for leaf in leaves)
    window = max(1, frame * (shape.rows + shape.frame_stack - 1))
    batch, pixels = window * spec.agent.batch_size, pixels_per_step(spec, environment)
    staged = batch * updates_per_call(spec, size.trained, pixels, window)
    # XLA keeps each activation and its gradient, and transposes one layer at a time.
    scratch = 2 * size.activations + 2 * size.widest + size.in_loss
    scratch *= _SCRATCH_COPIES_IF_POOLED if batch >= _POOLED_BYTES else _SCRATCH_COPIES
    per_step = _FLOAT * (scratch + _PIXEL_COPIES * pixels)
    return _BATCH_COPIES * staged + spec.steps_per_batch * per_step
