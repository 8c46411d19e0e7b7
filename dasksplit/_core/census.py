"""The whole frame's counts, as the solvers see them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dasksplit._core.arrays import Array
from dasksplit._core.errors import SplitError
from dasksplit._core.key_counts import KeyCounts
from dasksplit._core.key_table import KeyTable
from dasksplit._core.keys import concat_keys, factorize, sort_order, take_keys
from dasksplit._core.locators import GroupLocator
from dasksplit._core.positions import PositionLocator
from dasksplit._core.summaries import GroupSummary, PartitionSummary


@dataclass(eq=False)
class GroupCensus:
    """Rows per group, in the order of the sorted keys."""

    locator: GroupLocator
    rows: Array
    class_rows: Array  # Groups by sorted classes; no columns without labels.
    class_names: list[str]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def measures(self) -> list[str]:
        """Name the columns of `weights`."""
        return ["rows", "groups", *(f"class_{name}" for name in self.class_names)]

    @property
    def weights(self) -> Array:
        """Return what each group adds to the side that it is on."""
        return np.vstack([self.rows, self.rows > 0, self.class_rows.T]).T


@dataclass(eq=False)
class RowCensus:
    """Rows per sorted class; unlabelled data is one class."""

    locator: PositionLocator
    class_names: list[str]
    appearance: Array  # The classes in the order in which they first occur.

    def __len__(self) -> int:
        return int(self.class_rows.sum())

    @property
    def class_rows(self) -> Array:
        """Return the size of each class."""
        return np.asarray(self.locator.class_rows.sum(axis=0))

    @cached_property
    def sklearn_order(self) -> Array:
        """Order the classes as `StratifiedShuffleSplit` does: several columns as joined text."""
        classes = self.locator.classes
        if classes is None or len(classes.keys) == 1:
            return np.arange(len(self.appearance))
        rows = zip(*(column.to_pylist() for column in classes.keys), strict=True)
        return np.argsort([" ".join(map(str, row)) for row in rows], kind="stable")

    @property
    def measures(self) -> list[str]:
        """Name what `measure` counts."""
        return ["rows", *(f"class_{name}" for name in self.class_names)]

    def measure(self, quotas: Array) -> Array:
        """Turn rows per draw, class and bin into sizes per draw, bin and measure."""
        by_class = quotas.transpose(0, 2, 1)
        rows = by_class.sum(axis=2, keepdims=True)
        return np.concatenate([rows, by_class], axis=2) if self.class_names else rows


def sorted_classes(summary: GroupSummary) -> list[Any]:
    """Order the classes by value, with nulls last."""

    def rank(label: Any) -> list[tuple[bool, Any]]:
        return [(part is None, part) for part in (label if isinstance(label, tuple) else [label])]

    try:
        return sorted(summary.by_class, key=rank)
    except TypeError:
        raise SplitError("The label mixes types. Give it one type in every partition.") from None


def class_matrix(table: KeyTable, per_class: Sequence[KeyCounts]) -> Array:
    """Lay out counts as groups by classes."""
    matrix = np.zeros((len(per_class), len(table)), np.int64)
    for column, counts in zip(matrix, per_class, strict=True):
        np.add.at(column, table.find(counts.keys), counts.counts)
    return matrix.T


def number_classes(parts: Sequence[PartitionSummary]) -> tuple[KeyTable, Array, Array]:
    """Return the sorted classes, their order of appearance, and each listed one's number."""
    codes, classes = factorize(concat_keys([part.classes for part in parts if part.classes]))
    order = sort_order(classes)
    appearance = np.argsort(order)
    return KeyTable(take_keys(classes, order)), appearance, appearance[codes]
