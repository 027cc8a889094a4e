"""Prioritized sampling of windows. An item is the id of a window's first trained row."""

from typing import NamedTuple

import numpy as np

from replayforge.workers.replay.actor_priorities import ActorPriorities
from replayforge.workers.replay.chunk import Chunk, Columns
from replayforge.workers.replay.complete_windows import CompleteWindows
from replayforge.workers.replay.hindsight import Hindsight
from replayforge.workers.replay.store import RowStore, WindowShape
from replayforge.workers.replay.sum_tree import SumTree

PRIORITY_FLOOR = 1e-6
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class ReplicaShard(NamedTuple):
    """Which of the learner's processes this is, and so which items it samples."""

    rank: int = 0
    processes: int = 1

    def owns(self, ids: np.ndarray) -> np.ndarray:
        # Hashed, since a plain modulo is uneven if, say, all items have even ids.
        hashes = ids.astype(np.uint64) * _GOLDEN_RATIO >> np.uint64(32)
        return hashes % self.processes == self.rank


class Sample(NamedTuple):
    ids: np.ndarray  # [updates, B]
    probabilities: np.ndarray  # [updates, B], of a draw from the global batch
    windows: Columns  # each [updates, B, ...]


class PrioritizedTable:
    """Holds every row, and samples the items of its share. A weight is priority ** exponent."""

    def __init__(
        self,
        store: RowStore,
        shape: WindowShape,
        exponent: float,
        share: ReplicaShard,
        actor_priorities: ActorPriorities | None = None,
    ) -> None:
        self.store = store
        self.hindsight: Hindsight | None = None
        self.dropped_priorities = 0  # invalid, or for an item that was already evicted
        self._shape = shape
        self._exponent = exponent
        self._share = share
        self._tree = SumTree(store.size)
        self._actor_priorities = actor_priorities
        awaited = actor_priorities.shape if actor_priorities else shape
        self._items = CompleteWindows(
            store, awaited, shape.stride, share.owns if share.processes > 1 else None
        )
        self.largest_weight = 1.0

    @property
    def has_items(self) -> bool:
        return self._tree.total > 0

    def insert(self, first_id: int, chunk: Chunk) -> None:
        store = self.store
        self._evict(store.make_room(chunk.steps))
        size = store.size
        ids = store.append(first_id, chunk)
        if store.size != size:
            older, weights = np.arange(store.oldest, first_id), self._tree.leaves
            self._tree = SumTree(store.size)
            self._tree.set(older % store.size, weights[older % size])
        self._add_items(ids)

    def truncate_open_episodes(self) -> None:
        self.store.truncate_open_episodes()
        self._add_items(np.empty(0, np.int64))

    def sample(self, rng: np.random.Generator, updates: int, batch_size: int) -> Sample:
        """Each batch is stratified: one draw from each equal slice of the total weight."""
        fractions = (np.arange(batch_size) + rng.random((updates, batch_size))) / batch_size
        slots = self._tree.find(fractions.ravel())
        ids = self.store.oldest + (slots - self.store.oldest) % self.store.size
        probabilities = self._tree.leaves[slots] / (self._tree.total * self._share.processes)
        if self.hindsight:
            flat = self.hindsight.windows(ids, self._shape, rng)
        else:
            flat = self.store.windows(ids, self._shape)
        windows = {name: x.reshape(updates, batch_size, *x.shape[1:]) for name, x in flat.items()}
        return Sample(ids.reshape(fractions.shape), probabilities.reshape(fractions.shape), windows)

    def update(self, ids: np.ndarray, priorities: np.ndarray) -> np.ndarray:
        """Returns the ids that took their new priority."""
        usable = np.isfinite(priorities) & (priorities >= 0) & (self.weights(ids) > 0)
        if dropped := len(ids) - int(np.count_nonzero(usable)):
            self.dropped_priorities += dropped
            ids, priorities = ids[usable], priorities[usable]
        self._set(ids, self._as_weights(priorities).astype(np.float32))  # float32 is what is saved
        return ids

    def weights(self, ids: np.ndarray) -> np.ndarray:
        """0 for an id that is not a live item of this share."""
        live = (ids >= self.store.oldest) & (ids < self.store.end)
        return np.where(live, self._tree.leaves[ids % self.store.size], 0.0)

    def restore(self, ids: np.ndarray, weights: np.ndarray) -> None:
        usable = (weights > 0) & (self.weights(ids) > 0)
        self._set(ids[usable], weights[usable])

    def _as_weights(self, priorities: np.ndarray) -> np.ndarray:
        return np.maximum(priorities, PRIORITY_FLOOR, dtype=np.float64) ** self._exponent

    def _set(self, ids: np.ndarray, weights: np.ndarray) -> None:
        self._tree.set(ids % self.store.size, weights)
        self.largest_weight = float(weights.max(initial=self.largest_weight))

    def _add_items(self, new_rows: np.ndarray) -> None:
        """Items whose windows are now complete get the largest weight seen, or their actor's if
        that is known and less. So a glitch in a reward cannot take over the batches."""
        ids = self._items.after(new_rows)
        weights: np.ndarray | float = self.largest_weight
        if self._actor_priorities and len(ids):
            from_actors = self._as_weights(self._actor_priorities.of(self.store, ids))
            weights = np.fmin(from_actors, weights).astype(np.float32)
        self._tree.set(ids % self.store.size, weights)

    def _evict(self, ids: np.ndarray) -> None:
        """Drops these items, and the later ones whose burn-in or frames they held."""
        if not len(ids):
            return
        dropped = [ids]
        for _ in range(self._shape.rows_before):
            dropped.append(self.store.get("next", dropped[-1]))
        self._tree.set(np.concatenate(dropped) % self.store.size, 0.0)


def importance_weights(
    probabilities: np.ndarray, min_probabilities: np.ndarray, exponent: float
) -> np.ndarray:
    """`least` is each global batch's smallest probability, so its largest weight is 1."""
    return ((min_probabilities[:, None] / probabilities) ** exponent).astype(np.float32)
