"""Plays random episodes through an ONNX file and its policy, so that no wrong file is given out."""

from typing import Any

import numpy as np
import onnxruntime

from replayforge.api_schema.actions import ActionSpace
from replayforge.api_schema.environment import MASK_KEY, ObservationLeaf
from replayforge.policy.acting_state import ActingState
from replayforge.policy.graph import ActingGraph
from replayforge.policy.onnx_export.job import MAX_CAUSE_LENGTH, NotConvertible
from replayforge.policy.onnx_export.signature import NEXT_STATE, REWARD, STATE, Signature

Arrays = dict[str, np.ndarray]

_EPISODES = 32
_BATCHES = range(1), range(1, _EPISODES)  # a graph may be wrong for one row alone, or for many
_STEPS_PAST_STACK = 3
_TOLERANCE = 1e-3  # of half an amount's range
_MAX_TIES = 2  # episodes in which rounding may pick the other of two equally good actions


def require_same_actions(model: bytes, graph: ActingGraph, signature: Signature) -> None:
    """The file takes the episodes in batches, and the policy's own graph one at a time."""
    rng, environment = np.random.default_rng(0), signature.environment
    length = environment.frame_stack + _STEPS_PAST_STACK
    steps = [_random_step(rng, signature) for _ in range(length)]
    try:
        session = _open(model)
        given = np.hstack([_play_onnx(session, signature, steps, rows) for rows in _BATCHES])
    except Exception as error:  # ONNX Runtime's errors share no base class
        cause = str(error)[:MAX_CAUSE_LENGTH]
        raise NotConvertible(f"ONNX Runtime cannot run the converted network: {cause}") from error
    differing = sum(
        not _are_close(environment.actions, given[:, row], _play(graph, signature, steps, row))
        for row in range(_EPISODES)
    )
    if differing > _MAX_TIES:
        raise NotConvertible(
            f"the converted network acts differently in {differing} of {_EPISODES} trial episodes; "
            "a layer may be random, or mix the rows of a batch"
        )


def _random_step(rng: np.random.Generator, signature: Signature) -> Arrays:
    environment = signature.environment
    step = {leaf.name: _random_frames(rng, leaf) for leaf in environment.observations}
    step[REWARD] = rng.standard_normal(_EPISODES, np.float32)
    if signature.takes_mask:
        masks = [
            (rng.random((_EPISODES, n)) < 0.5) | (np.arange(n) == rng.integers(n))
            for n in environment.actions.choices
        ]
        step[MASK_KEY] = np.concatenate(masks, axis=1)
    return step


def _random_frames(rng: np.random.Generator, leaf: ObservationLeaf) -> np.ndarray:
    shape = (_EPISODES, leaf.size)
    values: Any
    if leaf.sizes:
        values = rng.integers(leaf.sizes, size=shape) + leaf.starts
    elif leaf.dtype == "uint8":
        values = rng.integers(min(round(1 / leaf.scale), 255), size=shape, endpoint=True)
    else:  # a policy does not record its observations' bounds, so episodes differ in scale
        values = rng.normal(size=shape) * np.geomspace(0.01, 10, _EPISODES)[:, None]
    return values.astype(leaf.dtype).reshape(_EPISODES, *leaf.shape)


def _open(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _play_onnx(
    session: onnxruntime.InferenceSession, signature: Signature, steps: list[Arrays], rows: range
) -> np.ndarray:
    """`[steps, rows, N]` actions in the environment's units, with their arrays joined."""
    names = [output.name for output in signature.outputs]
    state, actions = np.zeros((len(rows), signature.state_size), np.float32), []
    for step in steps:
        inputs = {
            x.name: state if x.name == STATE else step[x.name][rows] for x in signature.inputs
        }
        outputs = dict(zip(names, session.run(names, inputs), strict=True))
        state = outputs.pop(NEXT_STATE, state)
        actions.append(_joined(list(outputs.values())))
    return np.stack(actions)


def _play(graph: ActingGraph, signature: Signature, steps: list[Arrays], row: int) -> np.ndarray:
    """One episode's `[steps, N]` actions, as `load_policy` gives them."""
    environment, actions = signature.environment, []
    acting = ActingState(environment, 1, graph.state_size)
    for position, step in enumerate(steps):
        frames = [step[leaf.name][row].tobytes() for leaf in environment.observations]
        mask = step[MASK_KEY][row] if MASK_KEY in step else None
        if position:
            acting.observe(0, frames, mask, step[REWARD][row])
        else:
            acting.reset(0, frames, mask)
        output = acting.run(graph)
        acting.state[0] = output.state[0]
        actions.append(_joined(environment.actions.rescale(output.action, np)))
    return np.concatenate(actions)


def _joined(batches: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([x.reshape(len(x), -1) for x in batches], axis=1, dtype=np.float64)


def _are_close(space: ActionSpace, given: np.ndarray, expected: np.ndarray) -> bool:
    tolerances = [
        0 if options else _TOLERANCE * (high - low) / 2
        for array in space.arrays.values()
        for options, low, high in zip(array.options, array.low, array.high, strict=True)
    ]
    return bool((abs(given - expected) <= tolerances).all())
