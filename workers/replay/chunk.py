"""The unit that actors send: a compressed table of rows.

A row is an observation with all that is known when it arrives, so it never changes afterwards.
An episode of n steps has n + 1 rows, and only its first row is not an environment step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
import zstandard

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.policy.graph import observation_input

Columns = dict[str, np.ndarray]
Schema = dict[str, tuple[tuple[int, ...], Any]]  # a column's shape per row, and its dtype

# With `replay.actor_priorities`, the actor's Q values at the row before, in the environment's
# rewards: the greedy action's, and then that of each choice's taken option. NaN in the warm-up.
VALUES = "values"

# Columns that the sampler adds to windows
DEMONSTRATION = "demonstration"
GOAL_KIND = "goal_kind"


def example_column(leaf: int) -> str:
    return f"example_{leaf}"


def outlier_column(leaf: int) -> str:
    return f"outlier_{leaf}"


def goal_column(leaf: int) -> str:
    return f"goal_{leaf}"


def row_schema(environment: EnvironmentSpec, state_size: int, has_values: bool = False) -> Schema:
    actions = environment.actions
    schema: Schema = {
        "lane": ((), np.int32),  # the index of its environment among all of the run's
        "position": ((), np.int64),  # steps since the episode began
        "action": (actions.encoded_shape, np.dtype(actions.encoded_dtype)),  # led to this row
        "reward": ((), np.float32),
        "terminal": ((), np.bool_),
        "last": ((), np.bool_),  # terminal or truncated
    }
    for index, leaf in enumerate(environment.observations):
        schema[observation_input(index)] = (tuple(leaf.shape), np.dtype(leaf.dtype))
    if environment.mask_source:
        schema["action_mask"] = ((actions.mask_size,), np.bool_)
    if state_size:
        schema["state"] = ((state_size,), np.float32)  # the recurrent state before this row
    if has_values:
        schema[VALUES] = ((1 + len(actions.choices),), np.float32)
    return schema


def allocate(schema: Schema, rows: int) -> Columns:
    return {name: np.zeros((rows, *shape), dtype) for name, (shape, dtype) in schema.items()}


def columns_of(cells: Sequence[Any], schema: Schema) -> Columns:
    """`cells` holds row after row, each in the schema's order. An array may come as its bytes."""
    columns = {}
    for offset, (name, (shape, dtype)) in enumerate(schema.items()):
        values = cells[offset :: len(schema)]
        if isinstance(values[0], bytes):
            columns[name] = np.ndarray((len(values), *shape), dtype, b"".join(values))
        else:
            columns[name] = np.array(values, dtype) if shape else np.fromiter(values, dtype)
    return columns


@dataclass(frozen=True)
class Chunk:
    """Rows are grouped by lane (environment), and in time order within each lane."""

    columns: Columns

    @classmethod
    def from_rows(cls, columns: Columns) -> "Chunk":
        order = np.argsort(columns["lane"], kind="stable")
        return cls({name: column.take(order, axis=0) for name, column in columns.items()})

    @classmethod
    def decode(cls, payload: bytes) -> "Chunk":
        return cls(safetensors.numpy.load(zstandard.decompress(payload)))

    def encode(self) -> bytes:
        return zstandard.compress(safetensors.numpy.save(self.columns), level=1)

    @property
    def rows(self) -> int:
        return len(self.columns["position"])

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.columns["position"]))
