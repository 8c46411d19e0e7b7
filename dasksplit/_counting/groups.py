"""Count the rows of each group, and of each class in it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._base.errors import NO_TABLE, SplitError
from dasksplit._base.settings import refuse_large_table, setting
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import complete_rows, factorize, key_values, take_keys
from dasksplit._columns.labels import (
    Labels,
    refuse_fractions,
    refuse_many_classes,
    refuse_many_labels,
)
from dasksplit._columns.table import KeyTable
from dasksplit._counting.aggregation import require_rows
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._counting.keyed import Extent, KeyedAggregation
from dasksplit._rules.locators import GroupLocator
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import Scheme
from dasksplit._rules.solution import Solution

_SURELY_MORE = 1.1  # An estimate must pass the limit by this factor, far more than its error.


@dataclass(eq=False)
class GroupSummary:
    """Rows per group, in the order of the sorted keys."""

    locator: GroupLocator
    rows: Array
    class_rows: Array  # Shape (groups, sorted classes). Without labels, it has no columns.
    class_names: list[str]
    labels: Labels | None
    dropped_rows: int

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def measures(self) -> list[str]:
        """The names of the columns of `weights`."""
        return ["rows", "groups", *(f"class_{name}" for name in self.class_names)]

    @property
    def weights(self) -> Array:
        """What each group adds to the size of its side, in the shape (groups, measures)."""
        return np.vstack([self.rows, self.rows > 0, self.class_rows.T]).T

    def solution(self, scheme: Scheme, sizes: Array) -> Solution:
        """Return the solution in which a scheme gives these groups their roles."""
        rule = Rule.of(scheme, self.locator)
        return Solution(rule, self.measures, sizes, self.labels, self.dropped_rows)


@dataclass(eq=False)
class GroupCounts:
    """The partial result of `CountGroups`: the rows per group, for each class.

    Data without labels has the single class None. If rows have several labels, each label is a
    class, and None counts all rows.
    """

    by_class: dict[Any, KeyCounts] = field(default_factory=dict)
    null_rows: int = 0
    null_columns: frozenset[Hashable] = frozenset()

    def __sizeof__(self) -> int:  # Dask workers use this size to decide when to spill to disk.
        return sum(counts.nbytes for counts in self.by_class.values())


@dataclass(frozen=True)
class CountGroups(KeyedAggregation[GroupCounts, GroupSummary]):
    """Counts rows per group, or per group and class."""

    groups: list[Hashable]
    missing: str
    labels: Labels | None = None
    select: Callable[[Block], Block] | None = None  # Drops the rows that are not to be counted.
    key_size: tuple[int, int] | None = None  # The distinct keys and their bytes, if known.
    max_groups: int = field(default_factory=lambda: setting("max-groups"))
    max_classes: int = field(default_factory=lambda: setting("max-classes"))

    def reads(self) -> list[Hashable]:
        return self.groups + (self.labels.columns if self.labels else [])

    def start(self) -> GroupCounts:
        return GroupCounts()

    def step(self, part: GroupCounts, block: Block) -> GroupCounts:
        block = self.select(block) if self.select else block
        keys = block.keys(self.groups)
        classes = self.labels.read(block) if self.labels else []
        counts = GroupCounts()
        rows = None if self.missing == "group" else complete_rows(keys + classes)
        if rows is not None:
            named = zip(self.reads(), keys + classes, strict=True)
            counts.null_rows = len(block) - len(rows)
            counts.null_columns = frozenset(name for name, column in named if column.null_count)
            keys, classes = take_keys(keys, rows), take_keys(classes, rows)
        if len(keys[0]) and not classes:
            counts.by_class[None] = KeyCounts.of(keys)
        elif len(keys[0]) and self.labels and self.labels.several:
            names, matrix = self.labels.members(classes)
            matrix, counts.by_class[None] = matrix.tocsc(), KeyCounts.of(keys)
            for name, members in zip(
                names, np.split(matrix.indices, matrix.indptr[1:-1]), strict=False
            ):
                if len(members):
                    counts.by_class[name] = KeyCounts.of(take_keys(keys, members))
        elif len(keys[0]):
            codes, distinct = factorize(classes)
            refuse_fractions(distinct)
            refuse_many_classes(len(distinct[0]), self.max_classes)
            values = key_values(distinct)
            for code, members in rows_by_code(codes):
                counts.by_class[values[code]] = KeyCounts.of(take_keys(keys, members))
        return self.merge([part, counts])

    def merge(self, parts: Sequence[GroupCounts]) -> GroupCounts:
        gathered: dict[Any, list[KeyCounts]] = {}
        for part in parts:
            for label, counts in part.by_class.items():
                gathered.setdefault(label, []).append(counts)
        if self.labels and self.labels.several:
            refuse_many_labels(len(gathered) - 1, self.max_classes)
        else:
            refuse_many_classes(len(gathered), self.max_classes)
        by_class = {label: KeyCounts.merge(counts) for label, counts in gathered.items()}
        if sum(map(len, by_class.values())) > self.max_groups:
            refuse_many_groups(KeyCounts.merge(list(by_class.values())), self.max_groups)
        return GroupCounts(
            by_class,
            sum(part.null_rows for part in parts),
            frozenset().union(*(part.null_columns for part in parts)),
        )

    def expected_extent(self) -> Extent | None:
        if self.key_size is None:
            return None
        keys, key_bytes = self.key_size
        return Extent(keys, key_bytes, key_bytes + 8 * keys)

    def size(self, part: GroupCounts) -> int:
        return part.__sizeof__()

    def extent(self, part: GroupCounts) -> Extent:
        if not part.by_class:
            return Extent(0, 0, 0)
        groups = KeyCounts.merge(list(part.by_class.values()))
        return Extent(len(groups), sum(column.nbytes for column in groups.keys), self.size(part))

    def cut(self, part: GroupCounts, bits: int, buckets: int) -> list[GroupCounts]:
        cuts = [replace(part, by_class={}), *(GroupCounts() for _ in range(1, buckets))]
        for label, counts in part.by_class.items():
            for bucket, piece in counts.cut(bits, buckets):
                cuts[bucket].by_class[label] = piece
        return cuts

    def packed(self, part: GroupCounts) -> GroupCounts:
        return replace(part, by_class={k: c.narrowed() for k, c in part.by_class.items()})

    def for_merging(self) -> CountGroups:
        return replace(self, groups=[], select=None)  # A key may hold a large table.

    def refuse_extent(self, estimate: Extent) -> None:
        if estimate.keys > _SURELY_MORE * self.max_groups:
            raise _too_many_groups(self.max_groups)

    def finish(self, total: GroupCounts) -> GroupSummary:
        nulls, null_columns = total.null_rows, sorted(total.null_columns, key=str)
        require_rows(bool(total.by_class), nulls, null_columns, self.missing)
        classes, several = _sorted_classes(total), self.labels and self.labels.several
        if several:
            classes = several.names_among(classes[:-1])
        per_class = [total.by_class.get(label) for label in classes]
        counted = [total.by_class[None]] if several else list(filter(None, per_class))
        groups = KeyCounts.merge(counted).in_order()
        dropping = self.labels if total.null_columns - set(self.groups) else None
        table = KeyTable(groups.keys).without_twins()
        locator = GroupLocator(self.groups, table, self.missing, dropping)
        class_rows, names = np.zeros((len(table), 0), np.int64), []
        if self.labels:
            refuse_large_table(
                8 * len(groups) * len(classes),
                f"The counts of {len(groups):,} groups by {len(classes):,} classes",
                "Use fewer classes, or bins=N (--bins N) for a numeric label",
            )
            class_rows, names = class_matrix(locator.table, per_class), self.labels.names(classes)
        rows = groups.counts.astype(np.int64, copy=False)
        if len(table) < len(groups):
            rows = class_matrix(table, [groups])[:, 0]
        return GroupSummary(locator, rows, class_rows, names, self.labels, nulls)


def refuse_many_groups(counts: KeyCounts, limit: int) -> None:
    """Refuse more distinct keys than `dasksplit.max-groups`."""
    if len(counts) > limit and len(counts.in_order()) > limit:
        raise _too_many_groups(limit)


def _too_many_groups(limit: int) -> SplitError:
    return SplitError(
        f"There are more than {limit:,} groups, and their table must fit in the client's memory. "
        f"Raise dasksplit.max-groups, {NO_TABLE}."
    )


def _sorted_classes(counts: GroupCounts) -> list[Any]:
    """Order the classes by value, with nulls last."""

    def rank(label: Any) -> list[tuple[bool, Any]]:
        return [(part is None, part) for part in (label if isinstance(label, tuple) else [label])]

    try:
        return sorted(counts.by_class, key=rank)
    except TypeError:
        raise SplitError("The label mixes types. Give it one type in every partition.") from None


def class_matrix(table: KeyTable, per_class: Sequence[KeyCounts | None]) -> Array:
    """Return the counts as a matrix of shape (groups, classes), in the order of the table."""
    matrix = np.zeros((len(per_class), len(table)), np.int64)
    for column, counts in zip(matrix, per_class, strict=True):
        if counts is not None:
            np.add.at(column, table.find(counts.keys), counts.counts)
    return matrix.T
