"""The columns that an upload names, each with the reader for its role."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replayforge.api_schema.base import composed
from replayforge.api_schema.datasets import TableOptions
from replayforge.datasets.limits import BadDataset
from replayforge.datasets.tabular.cells import Cells, quoted
from replayforge.datasets.tabular.episodes import step_dtype
from replayforge.datasets.tabular.features import MAX_LABELS, FeatureColumn
from replayforge.datasets.tabular.header import Header
from replayforge.datasets.tabular.numbers import usual_mark
from replayforge.datasets.tabular.times import TimeColumn

MAX_COLUMNS = 1000  # of the observation and the action together
Batch = dict[int, Cells]  # by the column's place in the file


class Columns:
    """`scan` sees every batch, `settle` decides how to read them, and then they are converted."""

    def __init__(self, header: Header, options: TableOptions) -> None:
        self._header, self._options = header, options
        self._labels = dict(map(self._parse_labels, options.labels))
        self._features: dict[int, FeatureColumn] = {}
        self.observation = dict(self._find_features("observation", options.observation))
        self.action = dict(self._find_features("action", options.action))
        if self._labels.keys() - self._features.keys():
            raise BadDataset("labels: name only columns of the observation or the action")
        self.places = {
            role: header.index(role, name)
            for role in ("reward", "episode", "time", "terminated")
            if (name := getattr(options, role))
        }
        self.used = sorted({*self._features, *self.places.values()})
        self.step = step_dtype(len(self.observation), len(self.action))
        self.reward = FeatureColumn(composed(options.reward.strip()), allows_labels=False)
        self._time = TimeColumn(options.date_order)
        self._readers: list[tuple[int, FeatureColumn | TimeColumn]] = [*self._features.items()]
        self._readers.append((self.places["reward"], self.reward))
        if "time" in self.places:
            self._readers.append((self.places["time"], self._time))

    def scan(self, batch: Batch) -> None:
        for place, reader in self._readers:
            reader.scan(batch[place])

    def settle(self, separator: str | None) -> None:
        usual = usual_mark((reader.numbers for _, reader in self._readers), separator)
        for _, reader in self._readers:
            reader.settle(self._options.decimal, usual)

    def steps(self, batch: Batch) -> np.ndarray:
        rewards = self.reward.read(batch[self.places["reward"]])
        steps = np.zeros(len(rewards), self.step)
        steps["rewards"] = rewards
        for name, features in (("observations", self.observation), ("actions", self.action)):
            for index, (place, feature) in enumerate(features.items()):
                steps[name][:, index] = feature.read(batch[place])
        if "terminated" in self.places:
            steps["terminations"] = _flags(batch[self.places["terminated"]])
        return steps

    def rows(self, batch: Batch) -> np.ndarray:
        return batch[self.used[0]].rows

    def times(self, batch: Batch) -> np.ndarray:
        if "time" not in self.places:
            return np.zeros(len(self.rows(batch)))
        return self._time.read(batch[self.places["time"]])

    def episodes(self, batch: Batch) -> pa.Array:
        if "episode" not in self.places:
            return pa.repeat("", len(self.rows(batch)))
        ids = batch[self.places["episode"]]
        ids.refuse(ids.matches("nan|null|n/a|#n/a"), "stands for a missing value")
        # 12.0 is 12, but 12.000 may be twelve thousand.
        return pc.replace_substring_regex(ids.text, r"^(-?\d+)[.,](0{1,2}|0{4,})$", r"\1")

    def _find_features(self, role: str, values: list[str]) -> Iterator[tuple[int, FeatureColumn]]:
        for name in self._header.split(values):
            if (place := self._header.index(role, name)) in self._features:
                raise BadDataset(f"{role}: column {quoted(name)} is named twice")
            if len(self._features) == MAX_COLUMNS:
                raise BadDataset(f"observation and action may name {MAX_COLUMNS} columns in all")
            self._features[place] = FeatureColumn(name, self._labels.get(place))
            yield place, self._features[place]

    def _parse_labels(self, value: str) -> tuple[int, list[str]]:
        """`COLUMN`, or `COLUMN=FIRST,SECOND`."""
        name, _, listed = (value, "", "") if value in self._header else value.partition("=")
        labels = [composed(label.strip()) for label in listed.split(",")] if listed else []
        if len(set(labels) - {""}) != len(labels) or len(labels) > MAX_LABELS:
            raise BadDataset(
                f"labels: list up to {MAX_LABELS} labels of {quoted(name)}, each of them once"
            )
        return self._header.index("labels", name), labels


def _flags(cells: Cells) -> np.ndarray:
    is_set = cells.matches("true|t|yes|y|1([.,]0*)?(e[+-]?0+)?")
    is_clear = cells.matches("false|f|no|n|0([.,]0*)?(e[+-]?0+)?")
    cells.refuse(~is_set & ~is_clear, "should be true or false, or 1 or 0")
    return is_set
