"""The counting passes that splitters ask for."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import partial

import numpy as np

from dasksplit._core.arrays import Array
from dasksplit._core.blocks import Block
from dasksplit._core.census import (
    GroupCensus,
    RowCensus,
    class_matrix,
    number_classes,
    sorted_classes,
)
from dasksplit._core.errors import SplitError, null_rows
from dasksplit._core.histogram import Histogram
from dasksplit._core.key_counts import KeyCounts
from dasksplit._core.key_table import KeyTable
from dasksplit._core.keys import key_values
from dasksplit._core.labels import Labels
from dasksplit._core.locators import GroupLocator, Reading, TimeLocator
from dasksplit._core.positions import PositionLocator
from dasksplit._core.rule import Rule
from dasksplit._core.schemes import TEST, Resamples
from dasksplit._core.summaries import GroupCounter, RowCounter, TimeRange, label_histogram
from dasksplit._engine.config import refuse_large_table, setting
from dasksplit._engine.running import Parcel
from dasksplit._engine.source import MemorySource, Source

_ROWS_PER_TALLY = 2**21


class Survey:
    """Counts a source on behalf of a splitter, and notes what it used and dropped."""

    def __init__(
        self,
        source: Source,
        y: list[Hashable],
        groups: list[Hashable],
        missing: str,
        *,
        y_is_target: bool = False,
    ) -> None:
        if missing not in ("error", "drop", "group"):
            raise SplitError(f'missing must be "error", "drop" or "group", not {missing!r}.')
        source.require([*y, *groups])
        self.source, self.y, self.groups, self.missing = source, y, groups, missing
        # Cross-validation passes what the model predicts, whether or not it can stratify.
        self.y_is_target = y_is_target
        self.used_labels: Labels | None = None
        self.dropped_rows = 0

    def labels(self, bins: int | None) -> Labels:
        """Return how to read the classes; finding the edges of `bins` takes a pass."""
        if bins is None:
            return Labels(self.y)
        if len(self.y) != 1:
            raise SplitError(f"bins={bins} needs y to be one numeric column, not {len(self.y)}.")
        histogram = self.source.reduce(partial(label_histogram, self.y[0]), Histogram.merge, self.y)
        return Labels(self.y, histogram.quantile_edges(bins))

    def refuse_multi_output(self) -> None:
        """Refuse a two-dimensional `y` in memory, as scikit-learn's k-fold splitters do."""
        if isinstance(self.source, MemorySource) and len(self.y) > 1:
            raise SplitError(
                f"y has {len(self.y)} columns, but the supported target types are binary and "
                "multiclass. Combine the columns into one."
            )

    def count_groups(
        self, labels: Labels | None = None, columns: list[Hashable] | None = None
    ) -> GroupCensus:
        """Count the rows of each group, and of each class in it if there are labels."""
        columns = columns or self.groups
        label_columns = labels.columns if labels else []
        self.source.require([*columns, *label_columns])
        self.used_labels = labels
        counter = GroupCounter(
            columns, labels, self.missing == "group", setting("max-groups"), setting("max-classes")
        )
        summary = self.source.reduce(counter.count, counter.merge, [*columns, *label_columns])
        self._settle(
            summary.null_rows, sorted(summary.null_columns, key=str), bool(summary.by_class)
        )

        classes = sorted_classes(summary)
        per_class = [summary.by_class[label] for label in classes]
        total = KeyCounts.merge(per_class).in_order()
        dropping = labels if summary.null_columns - set(columns) else None
        locator = GroupLocator(columns, KeyTable(total.keys), self.missing, dropping)
        if labels is None:
            return GroupCensus(locator, total.counts, np.zeros((len(total), 0), np.int64), [])
        refuse_large_table(
            8 * len(total) * len(classes),
            f"The counts of {len(total):,} groups by {len(classes):,} classes",
            "Use fewer classes, or bins=N for a numeric label",
        )
        class_rows = class_matrix(locator.table, per_class)
        return GroupCensus(locator, total.counts, class_rows, labels.names(classes))

    def count_rows(
        self, labels: Labels | None = None, *, allow_fractions: bool = False
    ) -> RowCensus:
        """Count the rows of each partition, and of each class in it if there are labels."""
        self.used_labels = labels
        label_columns = labels.columns if labels else []
        watched = self.source.watched(label_columns)
        counter = RowCounter(
            labels, watched, self.missing == "group", allow_fractions, setting("max-classes")
        )
        parts = self.source.reduce(counter.count, counter.merge, [*label_columns, *watched])
        lengths = np.array([part.rows for part in parts], np.int64)
        nulls = sum(part.null_rows for part in parts)
        self._settle(nulls, label_columns, bool(lengths.sum() > nulls))

        classes, names, appearance, class_rows = None, [], np.zeros(1, np.int64), lengths[:, None]
        if labels:
            classes, appearance, numbers = number_classes(parts)
            names = labels.names(key_values(classes.keys))
            refuse_large_table(
                8 * len(parts) * len(classes),
                f"The counts of {len(parts):,} partitions by {len(classes):,} classes",
                "Use fewer classes or partitions",
            )
            class_rows = np.zeros((len(parts), len(classes)), np.int64)
            owners = np.arange(len(parts)).repeat([len(part.class_rows) for part in parts])
            class_rows[owners, numbers] = np.concatenate([part.class_rows for part in parts])

        locator = PositionLocator(
            lengths=lengths,
            class_rows=class_rows,
            labels=labels,
            classes=classes,
            missing=self.missing,
            origin=self.source.target.origin,
            watched=watched,
            watches_all=not self.source.target.steady,
            fingerprints=np.array([part.fingerprints for part in parts], np.uint64),
        )
        return RowCensus(locator, names, appearance)

    def find_times(self, columns: list[Hashable]) -> TimeLocator:
        """Find the range of the time column, which is the first."""
        self.source.require(columns)
        if self.missing == "group":
            raise SplitError('A null time belongs to no window. Use missing="error" or "drop".')
        found = self.source.reduce(partial(TimeRange.of, columns), TimeRange.merge, columns)
        self._settle(found.null_rows, columns, found.rows > 0, can_group=False)
        return TimeLocator(columns, found.first or 0, found.last or 0, found.zone, self.missing)

    def count_sides(self, rule: Rule) -> Array:
        """Apply a rule, and count the train and test rows of each split."""
        reading = self.source.reading(rule, [], "error")
        step = partial(count_sides, reading)
        return self.source.reduce(step, partial(np.sum, axis=0), reading.columns, Parcel(rule))

    def count_undrawn(self, scheme: Resamples) -> Array:
        """Count the test rows of each bootstrap split, without reading any."""
        starts = range(0, scheme.n_units, _ROWS_PER_TALLY)
        return np.sum(self.source.run_each(_undrawn, [(scheme, start) for start in starts]), axis=0)

    def _settle(
        self, nulls: int, columns: list[Hashable], any_rows: bool, *, can_group: bool = True
    ) -> None:
        if nulls and self.missing == "error":
            raise null_rows(nulls, columns, can_group=can_group)
        if not any_rows:
            after = f" once its {nulls:,} rows with a null are dropped" if nulls else ""
            raise SplitError(f"The data is empty{after}: there are no rows to split.")
        self.dropped_rows = nulls


def count_sides(reading: Reading, blocks: Iterable[Block], partition: int, rule: Rule) -> Array:
    """Count one partition's train and test rows in each split."""
    counts = np.zeros((rule.scheme.n_splits, 2), np.int64)
    for placement in rule.locator.walk(blocks, partition, reading):
        for split, row in enumerate(counts):
            roles = rule.scheme.roles(placement.units, split)
            row += np.maximum(roles, 0).sum(), np.count_nonzero(roles == TEST)
    return counts


def _undrawn(scheme: Resamples, start: int) -> list[int]:
    units = np.arange(start, min(start + _ROWS_PER_TALLY, scheme.n_units))
    return [int((scheme.roles(units, split) == TEST).sum()) for split in range(scheme.n_splits)]
