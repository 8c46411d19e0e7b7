"""Count the rows of each partition, and of each class in it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array, code_type
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import refuse_large_table, setting
from dasksplit._columns.blocks import INDEX, Block
from dasksplit._columns.canonical import (
    Keys,
    complete_rows,
    concat_keys,
    factorize,
    key_values,
    sort_order,
    take_keys,
)
from dasksplit._columns.hashing import hash_rows
from dasksplit._columns.labels import (
    Labels,
    refuse_fractions,
    refuse_many_classes,
    refuse_many_labels,
)
from dasksplit._columns.table import KeyTable
from dasksplit._counting.aggregation import Aggregation, require_rows
from dasksplit._rules.locators import TableInfo
from dasksplit._rules.positions import (
    MOST_WITNESSES,
    PositionLocator,
    SparsePositionLocator,
    add_fingerprints,
)
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import Scheme
from dasksplit._rules.solution import Solution

_FIRST_ROWS = 1024


@dataclass(eq=False)
class RowSummary:
    """The row counts that a split by position needs.

    The classes are in sorted order. Data without labels counts as one class.
    """

    locator: PositionLocator
    class_names: list[str]
    appearance: Array  # The classes in the order in which they first occur.
    tells_order: bool  # Whether the watched columns would look different in reordered rows.
    # If the classes are intervals, such as those of `pd.cut`: the names of all, in ascending order.
    intervals: list[str] | None = None
    # If rows have several labels, the classes are their combinations, and `class_names` names the
    # labels. This is then a sparse matrix of the labels in each class.
    label_matrix: Any = None

    def __len__(self) -> int:
        return int(self.class_rows.sum())

    @property
    def class_rows(self) -> Array:
        """The number of rows in each class."""
        return self.locator.class_totals

    @cached_property
    def sklearn_order(self) -> Array:
        """The classes in the order that scikit-learn's `StratifiedShuffleSplit` uses.

        scikit-learn sorts a label of several columns by the values joined into one string.
        """
        classes = self.locator.classes
        if self.intervals:  # Intervals are counted as text, which sorts differently.
            return np.argsort([[*self.intervals, "null"].index(n) for n in self.class_names])
        if classes is None or len(classes.keys) == 1:
            return np.arange(len(self.appearance))
        rows = zip(*(column.to_pylist() for column in classes.keys), strict=True)
        return np.argsort([" ".join(map(str, row)) for row in rows], kind="stable")

    def solution(self, scheme: Scheme, quotas: Array, permutation: str | None = None) -> Solution:
        """Return the solution for a scheme. `quotas` has the shape (draws, classes, piles)."""
        by_class = quotas.transpose(0, 2, 1)
        rows = by_class.sum(axis=2, keepdims=True)
        if self.label_matrix is not None:
            by_class = np.stack([draw @ self.label_matrix for draw in by_class])
        sizes = np.concatenate([rows, by_class], axis=2) if self.class_names else rows
        measures = ["rows", *(f"class_{name}" for name in self.class_names)]
        rule, dropped = Rule.of(scheme, self.locator), int(self.locator.lengths.sum()) - len(self)
        return Solution(rule, measures, sizes, self.locator.labels, dropped, permutation)


@dataclass(eq=False)
class PartitionCounts:
    """One partition's length, fingerprints and class counts.

    The classes are in order of first appearance.
    """

    fingerprints: list[int]
    rows: int = 0
    classes: Keys = field(default_factory=list)
    class_rows: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    null_rows: int = 0
    # Among the first rows, how often the watched values differ from one row to the next, and how
    # often they would in a random order. Far fewer changes mean that the columns are sorted.
    changes: int = 0
    by_chance: float = 0


@dataclass(frozen=True)
class CountRows(Aggregation[list[PartitionCounts], RowSummary]):
    """Counts the rows of each partition, by class if there are labels."""

    info: TableInfo
    watched: list[Hashable]
    missing: str
    labels: Labels | None = None
    allow_fractions: bool = False
    max_classes: int = field(default_factory=lambda: setting("max-classes"))
    max_groups: int = field(default_factory=lambda: setting("max-groups"))

    def reads(self) -> list[Hashable]:
        return (self.labels.columns if self.labels else []) + self.watched

    def start(self) -> list[PartitionCounts]:
        return [PartitionCounts([0] * len(self.watched))]

    def step(self, part: list[PartitionCounts], block: Block) -> list[PartitionCounts]:
        (counts,) = part
        watched = [block.hashable(name) for name in self.watched]
        counts.fingerprints = add_fingerprints(counts.fingerprints, watched, counts.rows)
        if watched and len(block) and not counts.rows and self.info.steady:
            first = hash_rows([column[:_FIRST_ROWS] for column in watched])
            shares = np.unique(first, return_counts=True)[1] / len(first)
            counts.changes = int(np.count_nonzero(first[1:] != first[:-1]))
            counts.by_chance = len(first) * (1 - float(shares @ shares))
        counts.rows += len(block)
        if self.labels:
            self._add_classes(counts, self.labels.read(block))
        return part

    def _add_classes(self, counts: PartitionCounts, labels: Keys) -> None:
        """Add the labels of one block to a partition's class counts."""
        rows = None if self.missing == "group" else complete_rows(labels)
        if rows is not None:
            counts.null_rows += len(labels[0]) - len(rows)
            labels = take_keys(labels, rows)
        if not len(labels[0]):
            return
        codes, classes = factorize(labels)
        sizes = np.bincount(codes)
        if counts.classes:
            codes, classes = factorize(concat_keys([counts.classes, classes]))
            sizes = np.bincount(codes, np.append(counts.class_rows, sizes)).astype(np.int64)
        if not self.allow_fractions:
            refuse_fractions(classes)
        counts.classes, counts.class_rows = classes, sizes
        self._refuse_many([counts])

    def _refuse_many(self, parts: list[PartitionCounts]) -> None:
        listed = sum(len(part.class_rows) for part in parts)
        if self.labels and self.labels.several:
            if listed > self.max_groups:
                raise SplitError(
                    f"The partitions have more than {self.max_groups:,} distinct combinations of "
                    "labels between them, which must fit in the client's memory. Leave out some "
                    "labels, or raise dasksplit.max-groups."
                )
        elif listed > self.max_classes:
            classes = concat_keys([part.classes for part in parts if part.classes])
            refuse_many_classes(len(factorize(classes)[1][0]), self.max_classes)

    def merge(self, parts: Sequence[list[PartitionCounts]]) -> list[PartitionCounts]:
        merged = [counts for part in parts for counts in part]
        self._refuse_many(merged)
        return merged

    def finish(self, total: list[PartitionCounts]) -> RowSummary:
        lengths = np.array([part.rows for part in total], np.int64)
        nulls, labels = sum(part.null_rows for part in total), self.labels
        require_rows(lengths.sum() > nulls, nulls, labels.columns if labels else [], self.missing)

        names: list[str] = []
        classes, appearance, class_rows = None, np.zeros(1, np.int64), lengths[:, None]
        kind, label_matrix = PositionLocator, None
        if labels:
            classes, appearance, numbers = number_classes(total)
            owners = np.arange(len(total)).repeat([len(part.class_rows) for part in total])
            rows = np.concatenate([part.class_rows for part in total])
            if labels.several:
                kind, (names, label_matrix) = SparsePositionLocator, labels.members(classes.keys)
                names = labels.several.names_among(names)
                refuse_many_labels(len(names), self.max_classes)
                class_rows = np.stack([owners, numbers, rows])
                class_rows = class_rows.astype(code_type(int(class_rows.max()) + 1))
            else:
                names = labels.names(key_values(classes.keys))
                refuse_large_table(
                    8 * len(total) * len(classes),
                    f"The counts of {len(total):,} partitions by {len(classes):,} classes",
                    "Use fewer classes or partitions",
                )
                class_rows = np.zeros((len(total), len(classes)), np.int64)
                class_rows[owners, numbers] = rows

        checks = self.info.origin, self.watched, not self.info.steady
        fingerprints = np.array([part.fingerprints for part in total], np.uint64)
        locator = kind(lengths, class_rows, labels, classes, self.missing, *checks, fingerprints)
        changes, by_chance = sum(p.changes for p in total), sum(p.by_chance for p in total)
        tells_order = not (self.watched and self.info.steady) or changes > by_chance / 2
        return RowSummary(locator, names, appearance, tells_order, label_matrix=label_matrix)


def wider_watch(watched: list[Hashable], columns: list[Hashable]) -> list[Hashable]:
    """Return the watched columns plus evenly spaced other columns.

    This is for watched columns that are sorted or constant, and so cannot reveal reordered rows.
    """
    others = [name for name in columns if name not in watched and name != INDEX]
    room = min(MOST_WITNESSES - len(watched), len(others))
    return watched + [others[at] for at in np.linspace(0, len(others) - 1, room).astype(int)]


def number_classes(parts: Sequence[PartitionCounts]) -> tuple[KeyTable, Array, Array]:
    """Number the classes of all partitions in sorted order.

    Return the table of classes, their numbers in order of first appearance, and the number of each
    class that the parts list, part after part.
    """
    codes, classes = factorize(concat_keys([part.classes for part in parts if part.classes]))
    order = sort_order(classes)
    appearance = np.argsort(order)
    return KeyTable(take_keys(classes, order)), appearance, appearance[codes]
