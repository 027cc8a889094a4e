"""Reads a column of numbers or labels, and describes it."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replayforge.api_schema.base import label_number
from replayforge.api_schema.datasets import ColumnSummary, DecimalMark
from replayforge.datasets.tabular.cells import Cell, Cells, fold, to_numpy
from replayforge.datasets.tabular.numbers import NumberColumn

MAX_LABELS = 1000
_MISSING = re.compile(r"[+-]?(nan|inf|infinity)|n/a|null|#n/a|#[a-z/0]+[!?]|#+")
_QUANTITY = re.compile(r"\W*\d.*|.*\d[.,]\d.*")  # such as 12 kg, $5, EUR 1.50 or a date
_ADVICE = "if the column holds labels, name it in the option labels"


class FeatureColumn:
    """`scan` sees every cell, `settle` decides what they are, and then `read` converts cells."""

    def __init__(
        self, name: str, labels: Sequence[str] | None = None, allows_labels: bool = True
    ) -> None:
        """`labels` is empty if the upload only says that the column holds labels."""
        self.numbers = NumberColumn()
        self._name = name
        self._given, self._allows_labels = labels, allows_labels
        self._seen: dict[str, Cell] = {}
        self._labels: list[str] | None = None
        self._low, self._high, self._is_whole = math.inf, -math.inf, True

    def scan(self, cells: Cells) -> None:
        if self._given is None:
            self.numbers.scan(cells)
            number = self.numbers.first_number or self.numbers.first_boolean
            if not (text := self.numbers.first_text):
                return
            if not self._allows_labels:
                raise text.error("is not a number")
            if number:
                raise text.error(f"is not a number, unlike {number}; {_ADVICE}")
        texts = cells.text
        for label in pc.unique(texts).to_pylist():
            if label not in self._seen:
                row = int(cells.rows[pc.index(texts, label).as_py()])
                self._add_label(Cell(cells.column, row, label))

    def settle(self, given: DecimalMark | None, usual: DecimalMark | None) -> None:
        if not self._seen:
            self.numbers.settle(given, usual)
            return
        if self._given is None:
            self._check_labels()
        self._labels = list(self._given or sorted(self._seen, key=_numbers_first))

    def read(self, cells: Cells) -> np.ndarray:
        """Numbers, or the index of each label."""
        if self._labels:
            return to_numpy(pc.index_in(cells.text, pa.array(self._labels)))
        values = self.numbers.read(cells)
        self._low, self._high = min(self._low, values.min()), max(self._high, values.max())
        self._is_whole &= bool((values == np.floor(values)).all())
        return values

    def summary(self) -> ColumnSummary:
        """Complete once every cell has been read."""
        return ColumnSummary(
            name=self._name,
            low=0 if self._labels else self._low,
            high=len(self._labels) - 1 if self._labels else self._high,
            is_whole=self._is_whole,
            labels=self._labels,
            is_order_given=bool(self._given),
        )

    def _add_label(self, cell: Cell) -> None:
        if self._given and cell.value not in self._given:
            raise cell.error("is not among those that the option labels lists")
        if self._given is None and _MISSING.fullmatch(fold(cell.value)):
            raise cell.error(f"stands for a missing value; {_ADVICE}")
        if len(self._seen) == MAX_LABELS:
            raise cell.error(f"is not a number, and a column may have only {MAX_LABELS} labels")
        self._seen[cell.value] = cell

    def _check_labels(self) -> None:
        """Refuses text that is unlikely to be meant as the categories that it would become."""
        cells = list(self._seen.values())
        if all(_QUANTITY.fullmatch(fold(cell.value)) for cell in cells):
            raise cells[0].error(f"is not a plain number; {_ADVICE}")
        spellings: dict[str, Cell] = {}
        for cell in cells:
            key = "".join(filter(str.isprintable, fold(cell.value))).rstrip(".")
            if (other := spellings.setdefault(key, cell)) is not cell:
                raise cell.error(
                    f"is nearly {other}; spell them alike, or name the column in the option labels "
                    "to keep both"
                )


def _numbers_first(label: str) -> tuple[float, str]:
    """Sorts 50 before 100."""
    number = label_number(label)
    return math.inf if number is None else number, label
