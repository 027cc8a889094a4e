"""One step of a policy in TensorFlow: its SavedModel, with the frame stack kept in the state."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from replayforge.api_schema.environment import MASK_KEY, ObservationLeaf
from replayforge.policy.graph import observation_input
from replayforge.policy.onnx_export.signature import NEXT_STATE, REWARD, STATE, Signature

Tensors = dict[str, tf.Tensor]


def step(serve: Callable[..., Tensors], signature: Signature, inputs: Tensors) -> Tensors:
    """From the signature's inputs to its outputs. `serve` is the SavedModel's function."""
    leaves = signature.environment.observations
    fed = {observation_input(index): inputs[leaf.name] for index, leaf in enumerate(leaves)}
    if signature.takes_mask:
        fed[MASK_KEY] = inputs[MASK_KEY]
    elif signature.environment.mask_source:  # callers could have sent masks, and never did
        rows = tf.shape(inputs[leaves[0].name])[0]
        fed[MASK_KEY] = tf.fill([rows, signature.environment.actions.mask_size], True)
    if not signature.state_size:
        return serve(**fed)

    flag, *earlier_frames, recurrent_state = _split(inputs[STATE], signature.state_sizes)
    has_begun, next_state = flag > 0, [tf.ones_like(flag)]
    if (count := signature.environment.frame_stack) > 1:
        for index, (leaf, earlier) in enumerate(zip(leaves, earlier_frames, strict=True)):
            name = observation_input(index)
            fed[name], kept = _stack(leaf, count, fed[name], earlier, has_begun)
            next_state.append(kept)
    if REWARD in inputs:
        fed["previous_reward"] = tf.where(has_begun[:, 0], inputs[REWARD], 0.0)
    if is_recurrent := signature.state_sizes[-1] > 0:
        fed["state"] = recurrent_state
    outputs = serve(**fed)
    if is_recurrent:
        next_state.append(outputs["state"])
    return outputs | {NEXT_STATE: tf.concat(next_state, axis=1)}


def _split(state: tf.Tensor, sizes: list[int]) -> list[tf.Tensor]:
    ends = np.cumsum(sizes).tolist()
    return [state[:, end - size : end] for size, end in zip(sizes, ends, strict=True)]


def _stack(
    leaf: ObservationLeaf, count: int, frame: tf.Tensor, earlier: tf.Tensor, has_begun: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """A leaf's `[B, count, ...]` frames, and as `[B, N]` floats those that the next step needs."""
    newest = tf.reshape(frame, [-1, leaf.size])
    if leaf.starts:  # float32 holds a category's index exactly, but perhaps not its value
        newest -= leaf.starts
    newest = tf.cast(newest, tf.float32)
    earlier = tf.where(has_begun, earlier, tf.tile(newest, [1, count - 1]))
    joined = tf.concat([earlier, newest], axis=1)
    frames = tf.cast(joined, leaf.dtype)
    if leaf.starts:
        frames += leaf.starts * count
    return tf.reshape(frames, [-1, count, *leaf.shape]), joined[:, leaf.size :]
