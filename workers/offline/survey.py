"""Reads a dataset once, for what the probe would otherwise learn from an environment."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from replayforge.api_schema.datasets import ColumnSummary, DatasetSummary
from replayforge.api_schema.environment import MASK_NAMES
from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.sections.spaces import SpaceSpec
from replayforge.datasets.stored import Arrays, StoredDataset, UnreadableDataset
from replayforge.workers.runtime.errors import DatasetMismatch

Document = dict[str, Any]
_MAX_COLUMN_OPTIONS = 32  # a column with more whole values is an amount
_MAX_INDEX_OPTIONS = 1000  # for an array of lone integers
_REWARD_SAMPLE = 100_000


def has_rewards(summary: DatasetSummary) -> bool:
    """Whether returns can be learnt or estimated from the dataset."""
    return {"rewards", "terminations"} <= summary.arrays.keys()


class DatasetSurvey:
    def __init__(self, artifacts_url: str, dataset_id: str) -> None:
        self._source = f"data.offline (dataset {dataset_id})"
        self._ranges: dict[str, tuple[np.ndarray, np.ndarray, bool]] = {}  # low, high, is whole
        self.shortest, self.longest = math.inf, 0  # episodes, in steps
        self.rewards, self.terminals = np.empty(0), np.empty(0, bool)  # of the first steps
        stored = StoredDataset(artifacts_url, dataset_id)
        try:
            self.summary = stored.manifest().summary
            for part in stored.parts():
                self._add(part)
        except UnreadableDataset as error:
            raise self._mismatch(str(error)) from error
        if not self.summary.steps:
            raise self._mismatch("the dataset has no step: it needs observations and actions")

    def observation_space(self) -> SpaceSpec:
        if table := self.summary.table:
            names = [column.name for column in table.observation]
            if not any(column.labels for column in table.observation):
                return self._validated({"type": "box", "names": names})
            number = {"type": "box", "shape": []}
            return self._validated(
                _dict_of({x.name: _labelled(x) or number for x in table.observation})
            )
        arrays = {name: self._observation_array(name) for name in self._names("observations")}
        return self._validated(_nested(arrays))

    def action_space(self) -> SpaceSpec:
        """Its bounds are those of the logged actions, so that the policy stays within them."""
        if not (table := self.summary.table):
            return self._validated(
                _nested({x: self._action_array(x) for x in self._names("actions")})
            )
        columns = table.action
        parts = {x.name: _labelled(x) or _column_of_numbers(x) for x in columns}
        choices = [part for part in parts.values() if part["type"] == "discrete"]
        if len(columns) == len(choices) == 1:
            return self._validated(choices[0])
        are_whole = all(x.is_whole and not x.labels for x in columns)
        if choices and not are_whole:
            return self._validated(_dict_of(parts))
        low, high = [x.low for x in columns], [x.high for x in columns]
        return self._validated(_box(low, high, [len(columns)], are_whole))

    def mask_array(self) -> str | None:
        """The root of the arrays that hold action masks, if any do."""
        roots = [*(f"observations/{name}" for name in MASK_NAMES), "action_masks"]
        return next((root for root in roots if self._names(root)), None)

    def _add(self, part: Arrays) -> None:
        is_step = part["position"] > 0
        if not is_step.any():
            return
        lengths = part["position"][np.append(~is_step[1:], True) & is_step]
        self.shortest = min(self.shortest, int(lengths.min()))
        self.longest = max(self.longest, int(lengths.max()))
        if "rewards" in part and len(self.rewards) < _REWARD_SAMPLE:
            self.rewards = np.append(self.rewards, part["rewards"][is_step])
            self.terminals = np.append(self.terminals, part["terminal"][is_step])
        for name in () if self.summary.table else self._names("observations", "actions"):
            values = part[name][is_step] if name.startswith("actions") else part[name]
            is_whole = values.dtype.kind != "f" or bool((values == np.floor(values)).all())
            low, high = values.min(axis=0), values.max(axis=0)
            if not (np.isfinite(low).all() and np.isfinite(high).all()):
                raise self._mismatch(f"{name} holds NaN or infinity")
            before = self._ranges.get(name, (low, high, True))
            low, high = np.minimum(low, before[0]), np.maximum(high, before[1])
            self._ranges[name] = low, high, is_whole and before[2]

    def _names(self, *roots: str) -> list[str]:
        below = tuple(f"{root}/" for root in roots)
        return [name for name in self.summary.arrays if f"{name}/".startswith(below)]

    def _observation_array(self, name: str) -> Document:
        low, high, _ = self._ranges[name]
        is_index = name == "observations" and not low.shape and low.dtype.kind in "iu"
        if is_index and low >= 0 and high < _MAX_INDEX_OPTIONS:
            return {"type": "discrete", "n": int(high) + 1}
        box = {"type": "box", "shape": list(low.shape)}
        if low.dtype in (np.uint8, np.bool_):
            return box | {"dtype": "uint8", "low": 0, "high": 255 if high.max() > 1 else 1}
        return box

    def _action_array(self, name: str) -> Document:
        low, high, is_whole = self._ranges[name]
        limit = _MAX_COLUMN_OPTIONS if low.dtype.kind == "f" else _MAX_INDEX_OPTIONS
        if is_whole and low.size == 1 and low.item() >= 0 and high.item() < limit:
            mask = self.summary.arrays.get(self.mask_array() or "") if name == "actions" else None
            return {"type": "discrete", "n": mask.shape[-1] if mask else int(high.item()) + 1}
        lows, highs = (x.astype(float).ravel().tolist() for x in (low, high))
        return _box(lows, highs, list(low.shape), low.dtype.kind != "f")

    def _validated(self, space: Document) -> SpaceSpec:
        try:
            return validate(SpaceSpec, space)
        except InvalidInput as error:
            raise self._mismatch(f"it gives no valid space, so declare one: {error}") from None

    def _mismatch(self, problem: str) -> DatasetMismatch:
        return DatasetMismatch(f"{self._source}: {problem}")


def _labelled(column: ColumnSummary) -> Document | None:
    return {"type": "discrete", "labels": column.labels} if column.labels else None


def _column_of_numbers(column: ColumnSummary) -> Document:
    if column.is_whole and (options := column.high - column.low + 1) <= _MAX_COLUMN_OPTIONS:
        return {"type": "discrete", "n": int(options), "start": int(column.low)}
    return _box([column.low], [column.high], [], column.is_whole)


def _box(low: list[float], high: list[float], shape: list[int], is_whole: bool) -> Document:
    dtype = "int64" if is_whole else "float32"
    return {"type": "box", "low": low, "high": high, "shape": shape, "dtype": dtype}


def _dict_of(spaces: Mapping[str, Document]) -> Document:
    return {"type": "dict", "spaces": dict(spaces)}


def _nested(arrays: Mapping[str, Document]) -> Document:
    """Nests spaces by names such as `observations/arm/angle`."""

    def below(space: Document, key: str) -> Document:
        return space["spaces"].setdefault(key, _dict_of({}))

    top = _dict_of({})
    for name, space in arrays.items():
        *keys, last = name.split("/")
        reduce(below, keys, top)["spaces"][last] = space
    return next(iter(top["spaces"].values()))
