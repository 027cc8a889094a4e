"""Fits a table's columns, or an Atari game's raw frames, to the arrays of an environment."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from replayforge.api_schema.actions.structure import dotted
from replayforge.api_schema.datasets import ArraySummary, ColumnSummary, DatasetSummary
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.sections import EnvSpec
from replayforge.datasets import atari
from replayforge.datasets.stored import Arrays


class LayoutMismatch(ValueError):
    pass


class Layout:
    """The stored arrays as they are. `arrays` describes what `convert` returns."""

    def __init__(self, summary: DatasetSummary) -> None:
        self.arrays = dict(summary.arrays)
        self.numbered_labels: list[str] = []  # numberings that the user has not confirmed

    def convert(self, part: Arrays) -> Arrays:
        return part


def layout_for(
    summary: DatasetSummary, env: EnvSpec, environment: EnvironmentSpec, needs_actions: bool
) -> Layout:
    if summary.table:
        layout = TableLayout(summary)
        observations = _observation_targets(environment)
        layout.fit("observation", summary.table.observation, observations, environment.columns)
        if needs_actions:
            layout.fit("action", summary.table.action, _action_targets(environment))
        return layout
    frames, shapes = summary.arrays.get("observations"), [x.shape for x in environment.observations]
    if not frames or env.preprocessing != "atari" or shapes != [list(atari.FRAME_SHAPE)]:
        return Layout(summary)
    skip = summary.atari and summary.atari.frame_skip
    if needs_actions and skip not in (None, atari.FRAME_SKIP):
        raise LayoutMismatch(
            f"it was recorded with frameskip {skip}, but a step of env.preprocessing: atari is "
            f"{atari.FRAME_SKIP} frames"
        )
    is_raw = frames.dtype == "uint8" and atari.is_raw_frame(frames.shape[1:])
    return RawAtariLayout(summary) if is_raw else Layout(summary)


class RawAtariLayout(Layout):
    def __init__(self, summary: DatasetSummary) -> None:
        super().__init__(summary)
        shape = [summary.arrays["observations"].shape[0], *atari.FRAME_SHAPE]
        self.arrays["observations"] = ArraySummary(shape=shape, dtype="uint8")

    def convert(self, part: Arrays) -> Arrays:
        return part | {"observations": np.stack([atari.shrink(x) for x in part["observations"]])}


@dataclass(frozen=True)
class _Target:
    """An array of the environment. The lists have an entry for each element."""

    path: Sequence[str | int]
    shape: list[int]
    options: list[int]  # 0 for an element that is not a choice
    starts: list[int]
    labels: Sequence[str] = ()  # of a declared Discrete


def _observation_targets(environment: EnvironmentSpec) -> list[_Target]:
    return [
        _Target(x.path, x.shape, x.sizes or [0] * x.size, x.starts or [0] * x.size, x.labels)
        for x in environment.observations
    ]


def _action_targets(environment: EnvironmentSpec) -> list[_Target]:
    return [
        _Target(
            path,
            array.shape,
            array.options,
            [int(low) for low in array.low],
            environment.action_labels.get(dotted("action", path), ()),
        )
        for path, array in environment.actions.arrays.items()
    ]


class TableLayout(Layout):
    """Columns fill a Dict's keys by name, and any other space in their order."""

    def __init__(self, summary: DatasetSummary) -> None:
        super().__init__(summary)
        # By an array's name: the stored array, its columns there, and each one's numbering.
        self._sources: dict[str, tuple[str, list[int], list[np.ndarray | None]]] = {}

    def fit(
        self,
        role: str,
        columns: list[ColumnSummary],
        targets: list[_Target],
        names: Sequence[str] = (),
    ) -> None:
        """`names` are those that the space gives its parts."""
        stored = self.arrays.pop(root := f"{role}s")
        for target, indices in zip(targets, _places(role, columns, targets, names), strict=True):
            numberings = [
                self._numbering(columns[index], options, start, target.labels)
                for index, options, start in zip(
                    indices, target.options, target.starts, strict=True
                )
            ]
            name = "/".join([root, *map(str, target.path)])
            self._sources[name] = root, indices, numberings
            self.arrays[name] = ArraySummary(
                shape=[stored.shape[0], *target.shape], dtype=stored.dtype
            )

    def convert(self, part: Arrays) -> Arrays:
        converted = dict(part)
        for name, (root, indices, numberings) in self._sources.items():
            converted[name] = values = part[root][:, indices]
            for place, numbers in enumerate(numberings):
                if numbers is not None:
                    values[:, place] = numbers[values[:, place].astype(int)]
        return converted

    def _numbering(
        self, column: ColumnSummary, options: int, start: int, declared: Sequence[str]
    ) -> np.ndarray | None:
        """The environment's number for each of a column's labels."""
        if declared:
            if unknown := [x for x in column.labels or [f"{column.low:g}"] if x not in declared]:
                raise LayoutMismatch(
                    f"column {column.name!r} holds {unknown[0]!r}, which is not a declared label"
                )
            if not column.labels:
                raise LayoutMismatch(f"upload column {column.name!r} with --labels {column.name}")
            return np.array([declared.index(label) for label in column.labels])
        if not column.labels:
            return None
        start = start if options else 0
        if not column.is_order_given:
            advice = f"upload it with --labels {column.name}=FIRST,SECOND,… to give their order"
            if len(column.labels) != options:
                wanted = f"{options} options" if options else "a number"
                raise LayoutMismatch(
                    f"column {column.name!r} has {len(column.labels)} labels, where the "
                    f"environment has {wanted}; {advice}"
                )
            pairs = ", ".join(f"{x!r} is {i}" for i, x in enumerate(column.labels[:10], start))
            self.numbered_labels.append(f"in column {column.name!r}, {pairs}; if not, {advice}")
        return start + np.arange(len(column.labels))


def _places(
    role: str, columns: list[ColumnSummary], targets: list[_Target], names: Sequence[str]
) -> list[list[int]]:
    """The columns that fill each target."""
    place_of = {column.name: place for place, column in enumerate(columns)}
    keys = [".".join(map(str, target.path)) for target in targets]
    are_lone = all(len(target.options) == 1 for target in targets)
    may_leave_out = role == "observation" or len(keys) == len(columns)
    if are_lone and may_leave_out and set(keys) <= place_of.keys():
        return [[place_of[key]] for key in keys]
    if names and not targets[0].path:
        if missing := [name for name in names if name not in place_of]:
            raise LayoutMismatch(
                f"{role} needs a column {missing[0]}, but the table's has {_listed(columns)}"
            )
        return [[place_of[name] for name in names]]
    has_keys = any(isinstance(key, str) for target in targets for key in target.path)
    if has_keys and (len(targets) > 1 or len(columns) != len(targets[0].options)):
        return _by_name(role, columns, targets)
    return _in_order(role, columns, targets)


def _in_order(role: str, columns: list[ColumnSummary], targets: list[_Target]) -> list[list[int]]:
    sizes = [math.prod(target.shape) for target in targets]
    if sum(sizes) != len(columns):
        raise LayoutMismatch(
            f"the environment's {role} has {sum(sizes)} numbers, but the table's has "
            f"{len(columns)}: {_listed(columns)}"
        )
    return [part.tolist() for part in np.split(np.arange(len(columns)), np.cumsum(sizes)[:-1])]


def _by_name(role: str, columns: list[ColumnSummary], targets: list[_Target]) -> list[list[int]]:
    """A column belongs to the longest key with which its name begins, as `speed_x` to `speed`."""
    keys = [_words(" ".join(map(str, target.path))) for target in targets]
    places: list[list[int]] = [[] for _ in targets]
    for index, words in enumerate(_words(column.name) for column in columns):
        owners = [i for i, key in enumerate(keys) if words[: len(key)] == key]
        if owners:
            places[max(owners, key=lambda i: len(keys[i]))].append(index)
        elif role == "action":
            raise LayoutMismatch(f"the environment's action has no key {columns[index].name!r}")
    for target, key, indices in zip(targets, keys, places, strict=True):
        size = math.prod(target.shape)
        if size == 1 and (exact := [i for i in indices if _words(columns[i].name) == key]):
            indices[:] = exact
        if len(indices) != size:
            name = ".".join(map(str, target.path))
            wanted = f"a column {name}" if size == 1 else f"{size} columns such as {name}_0"
            raise LayoutMismatch(
                f"{role}.{name} needs {wanted}, but the table's {role} has {_listed(columns)}"
            )
    return places


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def _listed(columns: list[ColumnSummary]) -> str:
    return ", ".join(column.name for column in columns[:30]) + ", …" * (len(columns) > 30)
