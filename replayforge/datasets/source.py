"""An uploaded file's arrays before they are read, and what reading it leaves out or in doubt."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from replayforge.datasets.stored import Doubts

NUMBERS = "biuf"  # NumPy's kinds of dtype


@dataclass(frozen=True)
class SourceArray:
    name: str  # as the file spells it
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]


@dataclass
class Findings:
    unused_arrays: set[str] = field(default_factory=set)
    skipped_steps: Counter[str] = field(default_factory=Counter)  # by cause
    doubts: Doubts = field(default_factory=Doubts)
