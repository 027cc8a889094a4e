"""One compiled update on disk, with its inputs and the CPU's results. Needs only NumPy.

To keep the files small, a large input is stored as the mean and deviation of each of its blocks,
and drawn again from a seed. Of a large result, only a sample is stored.
"""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

_MAX_STORED = 4096  # elements of one array
_BLOCK = 1024
_BYTE_MEAN, _BYTE_DEVIATION = 127.5, 73.9  # of a uniformly random byte
_ROUNDING = 4 * float(np.finfo(np.float32).eps)


class Input(NamedTuple):
    name: str
    shape: Sequence[int]
    dtype: str
    is_seeded: bool
    stored: np.ndarray  # the array itself; if it is seeded, [blocks, 2]

    @classmethod
    def like(cls, name: str, array: np.ndarray) -> Self:
        if array.size <= _MAX_STORED or array.dtype not in (np.float32, np.uint8):
            return cls(name, array.shape, array.dtype.name, False, array)
        blocks = np.pad(array.ravel(), (0, -array.size % _BLOCK), "symmetric").reshape(-1, _BLOCK)
        moments = [blocks.mean(axis=1, dtype=np.float32), blocks.std(axis=1, dtype=np.float32)]
        return cls(name, array.shape, array.dtype.name, True, np.stack(moments, axis=1))

    def draw(self, seed: int) -> np.ndarray:
        if not self.is_seeded:
            return self.stored
        # Unlike `default_rng`, `RandomState` gives the same numbers in every release of NumPy.
        noise = np.random.RandomState(seed).bytes(len(self.stored) * _BLOCK)
        values = np.frombuffer(noise, np.uint8).reshape(-1, _BLOCK) - np.float32(_BYTE_MEAN)
        values *= self.stored[:, 1:] / np.float32(_BYTE_DEVIATION)
        values += self.stored[:, :1]
        if self.dtype == "uint8":
            values = values.clip(0, 255)
        return values.ravel()[: math.prod(self.shape)].reshape(self.shape).astype(self.dtype)


class Output(NamedTuple):
    name: str
    replaces: int | None  # the index of the input whose next value it is
    expected: np.ndarray  # a `sample` of the CPU's result

    def error(self, found: np.ndarray, inputs: Sequence[np.ndarray]) -> float:
        """The distance from the CPU's result, less float32's rounding, as a share of that result.
        For a variable it is a share of the change, or an update that did nothing would pass."""
        expected = self.expected.astype(np.float64)
        before = 0.0 if self.replaces is None else sample(inputs[self.replaces])
        distance = np.linalg.norm(sample(found) - expected) - _ROUNDING * np.linalg.norm(expected)
        if distance <= 0:
            return 0.0
        size = np.linalg.norm(expected - before)
        return float(distance / size) if size and np.isfinite(distance) else math.inf


def sample(array: np.ndarray) -> np.ndarray:
    flat = np.ravel(array)
    if flat.size <= _MAX_STORED:
        return flat
    return flat[np.random.RandomState(0).randint(flat.size, size=_MAX_STORED)]


def draw_all(inputs: Sequence[Input]) -> list[np.ndarray]:
    return [each.draw(seed) for seed, each in enumerate(inputs)]


class SavedUpdate(NamedTuple):
    title: str
    program: str  # StableHLO
    inputs: list[Input]
    outputs: list[Output]

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        arrays = {f"input_{i}": x.stored for i, x in enumerate(self.inputs)}
        arrays |= {f"output_{i}": x.expected for i, x in enumerate(self.outputs)}
        manifest = {
            "title": self.title,
            "inputs": [x[:-1] for x in self.inputs],
            "outputs": [x[:-1] for x in self.outputs],
        }
        (folder / "update.mlir").write_text(self.program)
        np.savez_compressed(folder / "arrays.npz", allow_pickle=False, **arrays)
        (folder / "manifest.json").write_text(json.dumps(manifest))

    @classmethod
    def read(cls, folder: Path) -> Self:
        manifest: dict[str, Any] = json.loads((folder / "manifest.json").read_text())
        with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
            inputs = [Input(*x, arrays[f"input_{i}"]) for i, x in enumerate(manifest["inputs"])]
            outputs = [Output(*x, arrays[f"output_{i}"]) for i, x in enumerate(manifest["outputs"])]
        return cls(manifest["title"], (folder / "update.mlir").read_text(), inputs, outputs)
