"""Converts a stored dataset to replay rows, or says why it does not fit the environment."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from replayforge.api_schema.environment import (
    EnvironmentSpec,
    ObservationLeaf,
)
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.datasets.stored import Arrays, StoredDataset, UnreadableDataset
from replayforge.datasets.transitions import has_next_observations, squeezed
from replayforge.policy.codec import InputError
from replayforge.policy.graph import observation_input
from replayforge.policy.masks import MaskEncoder
from replayforge.protocol.messages import EventReport
from replayforge.workers.offline.layouts import LayoutMismatch, layout_for
from replayforge.workers.replay.chunk import Chunk, Columns, allocate, row_schema
from replayforge.workers.runtime.errors import DatasetMismatch


class RowConverter:
    def __init__(
        self,
        field: str,
        dataset_id: str,
        stored: StoredDataset,
        spec: ExperimentSpec,
        environment: EnvironmentSpec,
    ) -> None:
        self._source = f"{field} (dataset {dataset_id})"
        self._spec = spec
        self._environment = environment
        self._clipped = 0
        self._stored = stored
        try:
            manifest = stored.manifest()
            needs_actions = field != "data.examples"
            self._layout = layout_for(manifest.summary, spec.env, environment, needs_actions)
        except (UnreadableDataset, LayoutMismatch) as error:
            raise self._mismatch(str(error)) from error
        self._summary = manifest.summary.model_copy(update={"arrays": self._layout.arrays})
        self._ambiguities = manifest.doubts

    @property
    def steps(self) -> int:
        return self._summary.steps

    def parts(self) -> Iterator[Arrays]:
        try:
            yield from map(self._layout.convert, self._stored.parts())
        except UnreadableDataset as error:
            raise self._mismatch(str(error)) from error

    def require_steps(self) -> None:
        for name, shape in self._action_shapes().items():
            self._require(name, shape)
        if self._spec.agent.uses_rewards:
            self._require("rewards", ())
            if "terminations" not in self._summary.arrays:
                raise self._mismatch(
                    f"terminations is missing, and {self._spec.agent.type} must tell them from "
                    "time limits, which dones or episode_starts cannot. Upload the dataset again "
                    "with terminations, or with timeouts beside dones (all 0 if no episode was cut)"
                )
        if not self._summary.steps:
            raise self._mismatch(
                "the dataset has no step: without next_observations, a truncated episode loses "
                "its last step"
            )

    def require_observations(self) -> None:
        for leaf in self._environment.observations:
            self._require(_array_name("observations", leaf.path), leaf.shape)

    def observations(self, part: Arrays) -> list[np.ndarray]:
        return [self._observation_leaf(part, leaf) for leaf in self._environment.observations]

    def chunk(self, part: Arrays) -> Chunk:
        last = np.append(part["position"][1:] == 0, True)
        if (stepless := last & (part["position"] == 0)).any():  # an observation without a step
            part, last = {name: column[~stepless] for name, column in part.items()}, last[~stepless]
        self._check_time_limit(int(part["position"].max()))
        environment, is_step = self._environment, part["position"] > 0
        schema = row_schema(environment, self._spec.agent.network.core_state_size)
        rows = allocate(schema, len(last))
        rows["position"][:], rows["terminal"][:] = part["position"], part["terminal"]
        rows["last"][:] = last
        for index, leaf in enumerate(environment.observations):
            rows[observation_input(index)] = self._observation_leaf(part, leaf, rows["terminal"])
        if "rewards" in part:
            rows["reward"] = self._cast(np.dtype("float32"), "rewards", part["rewards"].ravel())
        rows["action"][is_step] = self._actions(part, is_step)
        if environment.mask_source:
            rows["action_mask"] = self._masks(part, rows)
        return Chunk(rows)

    def warnings(self) -> list[EventReport]:
        """Warnings about the chunks converted so far."""
        found = {}
        if self._clipped:
            found[Reason.DATASET_ACTIONS_CLIPPED] = (
                f"{self._clipped} of {self._summary.steps} actions are outside the environment's "
                "bounds, and were clipped"
            )
        if self._environment.requires_mask and not self._mask_names():
            found[Reason.DATASET_WITHOUT_MASKS] = (
                "the environment has action masks and the dataset has none, so every action in it "
                "counts as legal"
            )
        if numbered := self._layout.numbered_labels:
            found[Reason.DATASET_LABELS_SORTED] = (
                f"labels are taken in sorted order, so {'. And '.join(numbered)}"
            )
        return [
            EventReport(level="warning", reason=reason, message=f"{self._source}: {text}")
            for reason, text in found.items()
        ]

    def _check_time_limit(self, steps: int) -> None:
        env = self._spec.env
        limit = self._spec.evaluation.max_episode_steps if env.source else env.max_episode_steps
        is_ambiguous = self._ambiguities.unmarked_time_limits and self._spec.agent.uses_rewards
        if is_ambiguous and limit and steps > limit:
            remedy = "truncations (all 0 if no episode was cut)"
            raise self._mismatch(
                f"an episode has {steps} steps, but the time limit is {limit}, so it seems to run "
                "across resets. Upload it again with "
                + ("an episode or a time column" if self._summary.table else remedy)
            )

    def _observation_leaf(
        self, part: Arrays, leaf: ObservationLeaf, terminal: np.ndarray | bool = False
    ) -> np.ndarray:
        name = _array_name("observations", leaf.path)
        self._require(name, leaf.shape)
        values = self._cast(np.dtype(leaf.dtype), name, part[name]).reshape(-1, *leaf.shape)
        if leaf.kind == "categorical":
            flat = values.reshape(len(values), -1)
            offsets = flat - np.array(leaf.starts)
            nearest = np.clip(offsets, 0, np.array(leaf.sizes) - 1)
            # A terminal observation is never bootstrapped from, so it may lie outside its space.
            if (outside := (offsets != nearest) & ~np.reshape(terminal, (-1, 1))).any():
                raise self._mismatch(f"{name} holds {flat[outside][0]}, which is outside its space")
            values = (nearest + leaf.starts).astype(leaf.dtype).reshape(values.shape)
        return values

    def _action_shapes(self) -> dict[str, list[int]]:
        """By name. A Tuple of arrays may come as one, which is what NumPy makes of tuples."""
        space = self._environment.actions
        is_plain_tuple = space.structure.type == "tuple" and max(map(len, space.arrays)) == 1
        if is_plain_tuple and (joined := self._summary.arrays.get("actions")):
            size = sum(array.size for array in space.arrays.values())
            return {"actions": joined.shape[1:] if math.prod(joined.shape[1:]) == size else [size]}
        return {_array_name("actions", path): array.shape for path, array in space.arrays.items()}

    def _actions(self, part: Arrays, is_step: np.ndarray) -> np.ndarray:
        space = self._environment.actions
        columns = [
            self._cast(np.dtype("float64"), name, part[name][is_step]).reshape(-1, math.prod(shape))
            for name, shape in self._action_shapes().items()
        ]
        actions = np.concatenate(columns, axis=1)
        clipped = space.count_clipped(actions)
        if self._ambiguities.scaled_actions and (clipped or space.exceeds_unit_range):
            raise self._mismatch(
                "actions all lie in [-1, 1], as Stable-Baselines3 scales them in its buffer, but "
                "the environment has other bounds. Upload it again with policy.unscale_action("
                "actions); or, if they are in its units already, with terminations beside dones"
            )
        self._clipped += clipped
        try:
            return space.encode(actions)
        except ValueError as error:
            raise self._mismatch(f"actions {error}") from error

    def _mask_root(self) -> str:
        in_observation = self._environment.mask_source == "observation"
        return f"observations/{self._environment.mask_name}" if in_observation else "action_masks"

    def _mask_names(self) -> list[str]:
        """One flat array, or one for each part of the action."""
        return [x for x in self._summary.arrays if f"{x}/".startswith(f"{self._mask_root()}/")]

    def _masks(self, part: Arrays, rows: Columns) -> np.ndarray:
        space, root, names = self._environment.actions, self._mask_root(), self._mask_names()
        if not names:
            return np.ones((len(rows["last"]), space.mask_size), bool)
        given = _nested({name.removeprefix(root): part[name] for name in names})
        try:
            masks = MaskEncoder(self._environment).encode_rows(given, root, len(rows["last"]))
        except InputError as error:
            raise self._mismatch(str(error)) from error
        arrays = self._summary.arrays
        if has_next_observations(arrays) and any(f"next_{name}" not in arrays for name in names):
            masks[rows["last"]] = True  # these rows hold ones, which would force a switch on
        steps = np.flatnonzero(rows["position"])
        if (illegal := np.argwhere(~space.is_legal(rows["action"][steps], masks[steps - 1]))).size:
            row, choice = steps[illegal[0, 0]], illegal[0, 1]
            option = space.describe_option(choice, int(rows["action"][row].flat[choice]))
            raise self._mismatch(
                f"actions holds {option} at step {part['position'][row]} of an episode, where "
                f"{root} forbids it"
            )
        return masks

    def _require(self, name: str, entry_shape: list[int] | tuple[int, ...]) -> None:
        arrays = self._summary.arrays
        wanted = (next(iter(arrays.values())).shape[0], *entry_shape)
        if name not in arrays:
            unused = ", ".join((self._summary.unused_arrays or [])[:20])
            raise self._mismatch(
                f"{name} is missing, and should have shape {wanted}; the dataset has "
                f"{', '.join(arrays)}{f', and did not use {unused}' if unused else ''}"
            )
        if squeezed(found := tuple(arrays[name].shape)) != squeezed(wanted):
            raise self._mismatch(
                f"{name} has shape {found}, but should have shape {wanted} for "
                f"{self._spec.env.source or 'env.observation_space and env.action_space'}"
            )

    def _cast(self, dtype: np.dtype, name: str, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            converted = values.astype(dtype, copy=False)
        if not np.isfinite(converted if dtype.kind == "f" else values).all():
            raise self._mismatch(f"{name} holds NaN, infinity, or a number too large for {dtype}")
        if dtype.kind != "f" and (invalid := converted != values).any():
            raise self._mismatch(
                f"{name} holds {values[invalid][0]}, but should hold whole numbers that fit in "
                f"{dtype}"
            )
        return converted

    def _mismatch(self, problem: str) -> DatasetMismatch:
        return DatasetMismatch(f"{self._source}: {problem}")


def _array_name(root: str, path: Sequence[str | int]) -> str:
    return "/".join([root, *map(str, path)])


def _nested(arrays: Arrays) -> Any:
    """Nests arrays by names such as `/a/b`. The name of a lone array is empty."""
    tree: dict[str, Any] = {}
    for name, array in arrays.items():
        *keys, last = name.split("/")
        reduce(lambda node, key: node.setdefault(key, {}), keys, tree)[last] = array
    return tree[""]
