"""Estimates the peak memory that a run's networks take in each process.

The factors count the copies that are alive at once. `benchmarks/speed/memory.py` checks them
against measured peaks.
"""

from typing import NamedTuple

import numpy as np

from replayforge.api_schema.agents.sizes import Networks, Parts, Size
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.replay.store import WindowShape
from replayforge.workers.replay.updates_per_call import pixels_per_step, updates_per_call

_FLOAT = 4
_SAVED_COPIES = 4  # of each variable while it is saved: read, serialized, as bytes, zipped
_PIXEL_COPIES = 4  # of each image as floats, outside XLA's scratch space
_BATCH_COPIES = 5  # of each batch: sampled, staged, in use, and sliced and stacked by the update
# TensorFlow pools blocks of this size and more. Batches in the pool split up the scratch space
# that an update has freed, so that the next update takes a second one.
_POOLED_BYTES = 2**18
_SCRATCH_COPIES, _SCRATCH_COPIES_IF_POOLED = 1.25, 2.1
REDIS_OVERHEAD = 1.25  # Redis's allocator rounds a size up by as much as a quarter

# Every weight has a copy in the trainer, one in the exporter, and those made while saving.
MIN_BYTES_PER_WEIGHT = _FLOAT * (2 + _SAVED_COPIES)


class TooManyWeights(BaseException):
    """Stops a build. Not an `Exception`, which Keras or user code might reword or swallow."""


class NetworkBytes(NamedTuple):
    learner: int
    actor: int
    evaluator: int
    redis: int


def network_sizes_of(spec: ExperimentSpec, environment: EnvironmentSpec) -> Networks:
    """The size of each network, counted from the spec without building it."""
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
    # An actor holds the weights as Redis's reply, as arrays, and twice in LiteRT, which also needs
    # room to transpose one layer. The extra tenth is a margin.
    actor = 4.1 * size.acting + size.largest_layer + 2 * spec.actors.envs * size.widest
    # The evaluator has a snapshot zipped and unzipped, the best policy, and its own LiteRT.
    evaluator = 2 * snapshot + 5.5 * size.acting
    # Redis has the old weights, the new ones twice as they arrive, and a reply to each actor.
    redis = (3 + spec.actors.count) * size.acting * REDIS_OVERHEAD if spec.actors.count else 0
    return NetworkBytes(
        learner=round(_FLOAT * learner + _update_bytes(spec, environment, size) / replicas),
        actor=round(_FLOAT * actor),
        evaluator=round(_FLOAT * evaluator),
        redis=round(_FLOAT * redis),
    )


def _update_bytes(spec: ExperimentSpec, environment: EnvironmentSpec, size: Size) -> float:
    """The memory of the staged batches, and of what one update computes from its batch."""
    shape, leaves = WindowShape.of(spec), environment.observations
    frame = sum(leaf.size * np.dtype(leaf.dtype).itemsize for leaf in leaves)
    window = max(1, frame * (shape.rows + shape.frame_stack - 1))
    batch, pixels = window * spec.agent.batch_size, pixels_per_step(spec, environment)
    staged = batch * updates_per_call(spec, size.trained, pixels, window)
    # XLA keeps each activation and its gradient, and transposes one layer at a time.
    scratch = 2 * size.activations + 2 * size.widest + size.in_loss
    scratch *= _SCRATCH_COPIES_IF_POOLED if batch >= _POOLED_BYTES else _SCRATCH_COPIES
    per_step = _FLOAT * (scratch + _PIXEL_COPIES * spec.agent.augmented_copies * pixels)
    return _BATCH_COPIES * staged + spec.steps_per_batch * per_step
