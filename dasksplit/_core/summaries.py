"""What the workers count: small summaries of a partition, which merge into one of the whole."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._core.arrays import Array, rows_by_code
from dasksplit._core.blocks import Block
from dasksplit._core.conversions import as_numbers, as_times
from dasksplit._core.errors import SplitError
from dasksplit._core.hashing import fingerprint
from dasksplit._core.histogram import Histogram
from dasksplit._core.key_counts import KeyCounts
from dasksplit._core.keys import (
    Keys,
    complete_rows,
    concat_keys,
    factorize,
    key_values,
    take_keys,
)
from dasksplit._core.labels import Labels, refuse_fractions, refuse_many_classes


@dataclass(eq=False)
class GroupSummary:
    """Rows per group for each class; the one class of unlabelled data is None."""

    by_class: dict[Any, KeyCounts] = field(default_factory=dict)
    null_rows: int = 0
    null_columns: frozenset[Hashable] = frozenset()


@dataclass(frozen=True)
class GroupCounter:
    """Counts rows per group, or per group and class."""

    groups: list[Hashable]
    labels: Labels | None
    keep_nulls: bool
    max_groups: int
    max_classes: int

    def count(self, blocks: Iterable[Block], partition: int) -> GroupSummary:
        total = GroupSummary()
        for block in blocks:
            total = self.merge([total, self._count_block(block)])
        return total

    def _count_block(self, block: Block) -> GroupSummary:
        keys = block.keys(self.groups)
        classes = self.labels.read(block) if self.labels else []
        summary = GroupSummary()
        rows = None if self.keep_nulls else complete_rows(keys + classes)
        if rows is not None:
            names = self.groups + (self.labels.columns if self.labels else [])
            summary.null_rows = len(block) - len(rows)
            summary.null_columns = frozenset(
                name
                for name, column in zip(names, keys + classes, strict=True)
                if column.null_count
            )
            keys, classes = take_keys(keys, rows), take_keys(classes, rows)
        if not len(keys[0]):
            return summary
        if not classes:
            summary.by_class[None] = KeyCounts.of(keys)
            return summary
        codes, distinct = factorize(classes)
        refuse_fractions(distinct)
        refuse_many_classes(len(distinct[0]), self.max_classes)
        values = key_values(distinct)
        for code, members in rows_by_code(codes):
            summary.by_class[values[code]] = KeyCounts.of(take_keys(keys, members))
        return summary

    def merge(self, parts: Sequence[GroupSummary]) -> GroupSummary:
        gathered: dict[Any, list[KeyCounts]] = {}
        for part in parts:
            for label, counts in part.by_class.items():
                gathered.setdefault(label, []).append(counts)
        refuse_many_classes(len(gathered), self.max_classes)
        by_class = {label: KeyCounts.merge(counts) for label, counts in gathered.items()}
        if sum(map(len, by_class.values())) > self.max_groups:
            self._refuse_many_groups(KeyCounts.merge(list(by_class.values())))
        return GroupSummary(
            by_class,
            sum(part.null_rows for part in parts),
            frozenset().union(*(part.null_columns for part in parts)),
        )

    def _refuse_many_groups(self, counts: KeyCounts) -> None:
        if len(counts) > self.max_groups and len(counts.in_order()) > self.max_groups:
            raise SplitError(
                f"There are more than {self.max_groups:,} groups, and their table must fit in the "
                "client's memory. Raise dasksplit.max-groups, or use HashKFold or "
                "Holdout(stable=True), which need no table."
            )


@dataclass(eq=False)
class PartitionSummary:
    """One partition's length, fingerprints and classes, in order of first appearance."""

    rows: int
    fingerprints: list[int]
    classes: Keys
    class_rows: Array
    null_rows: int


@dataclass(frozen=True)
class RowCounter:
    """Counts the rows of each partition, by class if there are labels."""

    labels: Labels | None
    watched: list[Hashable]
    keep_nulls: bool
    allow_fractions: bool
    max_classes: int

    def count(self, blocks: Iterable[Block], partition: int) -> list[PartitionSummary]:
        summary = PartitionSummary(0, [0] * len(self.watched), [], np.zeros(0, np.int64), 0)
        for block in blocks:
            summary.fingerprints = add_fingerprints(
                summary.fingerprints, block, self.watched, summary.rows
            )
            summary.rows += len(block)
            if self.labels:
                self._add_classes(summary, self.labels.read(block))
        return [summary]

    def _add_classes(self, summary: PartitionSummary, labels: Keys) -> None:
        rows = None if self.keep_nulls else complete_rows(labels)
        if rows is not None:
            summary.null_rows += len(labels[0]) - len(rows)
            labels = take_keys(labels, rows)
        if not len(labels[0]):
            return
        codes, classes = factorize(labels)
        counts = np.bincount(codes)
        if summary.classes:
            codes, classes = factorize(concat_keys([summary.classes, classes]))
            counts = np.bincount(codes, np.append(summary.class_rows, counts)).astype(np.int64)
        if not self.allow_fractions:
            refuse_fractions(classes)
        refuse_many_classes(len(counts), self.max_classes)
        summary.classes, summary.class_rows = classes, counts

    def merge(self, parts: Sequence[list[PartitionSummary]]) -> list[PartitionSummary]:
        merged = [summary for part in parts for summary in part]
        if classes := [summary.classes for summary in merged if summary.classes]:
            refuse_many_classes(len(factorize(concat_keys(classes))[1][0]), self.max_classes)
        return merged


def add_fingerprints(
    so_far: list[int], block: Block, columns: Sequence[Hashable], first_row: int
) -> list[int]:
    """Extend the fingerprints of a partition's columns by its next block."""
    return [
        (previous + fingerprint(block.hashable(name), first_row)) % 2**64
        for previous, name in zip(so_far, columns, strict=True)
    ]


def label_histogram(column: Hashable, blocks: Iterable[Block], partition: int) -> Histogram:
    """Summarise a numeric label."""
    total = Histogram.of(np.zeros(0))
    for block in blocks:
        values = as_numbers(block.keys([column])[0], column).drop_null()
        total = Histogram.merge([total, Histogram.of(np.asarray(values))])
    return total


@dataclass(frozen=True)
class TimeRange:
    """The first and last time, in microseconds, of the rows that have no null."""

    first: int | None = None
    last: int | None = None
    zone: str | None = None
    rows: int = 0
    null_rows: int = 0

    @classmethod
    def of(cls, columns: list[Hashable], blocks: Iterable[Block], partition: int) -> TimeRange:
        """Find the range of the first column."""
        parts = []
        for block in blocks:
            times = read_times(block, columns)
            time = take_keys(times, complete_rows(times))[0]
            ends = pc.min_max(time.cast(pa.int64())).as_py()
            nulls = len(block) - len(time)
            parts.append(cls(ends["min"], ends["max"], time.type.tz, len(time), nulls))
        return cls.merge(parts)

    @classmethod
    def merge(cls, parts: Sequence[TimeRange]) -> TimeRange:
        """Join ranges."""
        zones = {part.zone for part in parts if part.rows}
        if len(zones) > 1:
            raise SplitError(
                f"The time column has several time zones ({', '.join(sorted(map(str, zones)))}). "
                "Convert it to one."
            )
        return cls(
            min((part.first for part in parts if part.first is not None), default=None),
            max((part.last for part in parts if part.last is not None), default=None),
            next(iter(zones), None),
            sum(part.rows for part in parts),
            sum(part.null_rows for part in parts),
        )


def read_times(block: Block, columns: Sequence[Hashable]) -> Keys:
    """Read columns as timestamps."""
    return [as_times(block.keys([name])[0], name) for name in columns]
