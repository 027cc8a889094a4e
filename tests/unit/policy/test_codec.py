"""The fast paths between an environment's step and a chunk give the same as the general ones."""

import numpy as np
import pytest

from replayforge.api_schema.actions import DiscreteActions
from replayforge.api_schema.environment import EnvironmentSpec, RewardRange
from replayforge.policy import codec
from replayforge.workers.replay.chunk import Chunk, columns_of, row_schema
from tests.support.parts import chunk_of


def environment_of(shape, dtype="float32"):
    return EnvironmentSpec(
        observations=[{"path": [], "kind": "vector", "shape": shape, "dtype": dtype}],
        actions=DiscreteActions(count=3),
        mask_source="info",
        rewards=dict.fromkeys(RewardRange.model_fields, 0),
    )


@pytest.mark.parametrize("size", [2, 64, 65])
@pytest.mark.parametrize("value", [0, 3.4e38, np.inf, np.nan])
@pytest.mark.parametrize("sign", [1, -1])
def test_finiteness_agrees_with_numpy(size, value, sign):
    array = np.zeros(size, np.float32)
    array[0], array[-1] = value, sign * value
    assert codec.is_finite(array) == np.isfinite(array).all()


@pytest.mark.parametrize("stored", ["float32", "uint8", "int32"])
@pytest.mark.parametrize("given", ["bool", "uint8", "int64", "float32", ">f4", "float64"])
def test_an_observation_is_copied_in_its_stored_type_whatever_it_comes_as(given, stored):
    observation = np.array([[1, 0], [1, 1], [0, 0]], given).T
    [leaf] = codec.encode_observation(environment_of([2, 3], stored), observation)
    observation[:] = 0
    assert (leaf.dtype, leaf.tolist()) == (stored, [[1, 1, 0], [0, 1, 0]])


@pytest.mark.parametrize(
    ("observation", "stored", "problem"),
    [
        (np.zeros((2, 2), np.float32), "float32", "has shape"),
        (np.array([0, np.nan], np.float32), "float32", "holds NaN"),
        (np.array([0, 1e39]), "float32", "too large"),
        (np.array([0, -1], np.int8), "uint8", "whole numbers"),
    ],
)
def test_no_shortcut_lets_a_bad_observation_through(observation, stored, problem):
    with pytest.raises(codec.InputError, match=problem):
        codec.encode_observation(environment_of([2], stored), observation)


@pytest.mark.parametrize("shape", [[], [2, 3]])
def test_packing_rows_equals_writing_them_into_arrays(shape):
    rng, schema = np.random.default_rng(0), row_schema(environment_of(shape), state_size=2)
    rows = [
        [rng.integers(3, size=size).astype(dtype)[()] for size, dtype in schema.values()]
        for _ in range(20)
    ]
    plain = chunk_of([dict(zip(schema, row, strict=True)) for row in rows], schema)
    cells = [cell for row in rows for cell in row]
    for given in (cells, [cell.tobytes() for cell in cells]):
        assert Chunk.from_rows(columns_of(given, schema)).encode() == plain.encode()
