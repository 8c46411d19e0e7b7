"""Counts the rows and labels of all splits, in one pass that does not read the features."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import ContinuousLabelError, SplitError
from dasksplit._base.settings import setting
from dasksplit._columns.labels import refuse_fractions, refuse_many_classes
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import run_merged, unique_name
from dasksplit._engine.tasks import Task, TaskRef
from dasksplit._models.data.readers import Columns, SplitReader
from dasksplit._models.data.rows import TESTING, TRAINING, Rows
from dasksplit._rules.schemes import TEST

_FEW_CLASSES = 16  # Up to here, a mask for each class is faster than `bincount`.


@dataclass(frozen=True, eq=False)
class ReaderCounts:
    """The sizes of a reader's partitions, and the distribution of the label across them."""

    rows: Array  # The number of rows in each partition that at least one split uses.
    uses: Array  # The numbers of train and test rows, with shape (partitions, splits, 2).
    # The number of train rows for each class (index) and split (columns).
    class_rows: pd.DataFrame | None
    # The next three fields give the label's variance. A numeric label counts as one column, and a
    # class label as one 0/1 column for each class.
    sums: pd.Series  # The sum of each column.
    squares: float  # The sum of the squares of all values.
    partition_squares: float  # The same sum, with each value replaced by its partition's mean.
    most_tests: int  # The largest number of splits that test on the same row.
    by_partition: list[pd.DataFrame]  # Each partition's `class_rows`, kept only for sampling.

    @property
    def sortedness(self) -> float:
        """The share of the label's variance that lies between partitions, beyond chance.

        It is near 0 for shuffled data, and high for data that is sorted by the label.
        """
        total = int(self.rows.sum())
        level = float(np.square(self.sums).sum()) / total
        if self.squares - level <= 1e-12 * self.squares:
            return 0.0
        chance = np.count_nonzero(self.rows) / total
        return float((self.partition_squares - level) / (self.squares - level) - 2 * chance)


class Folds:
    """The readers of all splits, and their row counts. The constructor runs the counting pass."""

    def __init__(
        self,
        readers: list[SplitReader],
        classify: bool,
        samples: bool = False,
        classes: Array | None = None,
    ) -> None:
        """Count the rows. `classes` is given if the readers have lost rows that had some."""
        self.readers, self.samples = readers, samples
        self.n_splits = max(reader.splits.stop for reader in readers)
        with named_pass("counting labels"):
            self.counts = {reader: _count(reader, classify, samples) for reader in readers}
        self.sizes = np.zeros((self.n_splits, 2), np.int64)
        for reader, counts in self.counts.items():
            self.sizes[reader.splits] += counts.uses.sum(axis=0)
        self.classes: Array | None = None
        if classify:
            table = _added([counts.class_rows for counts in self.counts.values()]).sort_index()
            table = table if classes is None else table.reindex(classes, fill_value=0)
            self.classes, self._class_rows = np.asarray(table.index), table

    @property
    def columns(self) -> Columns:
        """What the readers load."""
        return self.readers[0].columns

    def with_readers(self, readers: list[SplitReader], samples: bool = False) -> Folds:
        """Count other readers of the same splits."""
        return Folds(readers, self.classes is not None, samples or self.samples, self.classes)

    def using(self, use: int) -> list[SplitReader]:
        """Return the readers that have rows for `use`, which is `TRAINING` or `TESTING`."""
        return [reader for reader in self.readers if self.counts[reader].uses[:, :, use].any()]

    def reader_of(self, split: int, use: int) -> SplitReader:
        """Return the reader that has a split's train rows or test rows."""
        return next(reader for reader in self.using(use) if split in reader.splits)

    def lengths(self, split: int, use: int) -> Array:
        """Return the number of a split's train rows or test rows in each partition."""
        reader = self.reader_of(split, use)
        return self.counts[reader].uses[:, split - reader.splits.start, use]

    def class_rows(self, split: int) -> Array | None:
        """Return the number of a split's train rows in each class, or None without classes."""
        return None if self.classes is None else self._class_rows[split].to_numpy(np.int64)

    def class_lengths(self, split: int) -> Array:
        """Return a split's train row counts, with shape (classes, partitions).

        This works only if the folds were counted with ``samples=True``.
        """
        tables = self.counts[self.reader_of(split, TRAINING)].by_partition
        index = self._class_rows.index
        return np.array([t[split].reindex(index, fill_value=0) for t in tables], np.int64).T

    def require_train_rows(self) -> None:
        """Raise an error if a split has no train rows."""
        for split in np.flatnonzero(self.sizes[:, TRAINING] == 0):
            which = f"Split {split} has" if self.n_splits > 1 else "There are"
            fix = "Use fewer splits, or more data" if self.n_splits > 1 else "Check the filters"
            raise SplitError(f"{which} no rows to train on. {fix}.")

    def require_test_rows(self) -> None:
        """Raise an error if a split has no test rows."""
        for split in np.flatnonzero(self.sizes[:, TESTING] == 0):
            raise SplitError(f"Split {split} has no rows to test on. Use fewer splits.")


def _count(reader: SplitReader, classify: bool, samples: bool) -> ReaderCounts:
    graph, keys = reader.without_features().tasks()
    name, limit = unique_name("count"), setting("max-classes")
    for at, key in enumerate(keys):
        graph[name, at] = Task((name, at), _count_partition, TaskRef(key), classify, samples, limit)
    try:
        counts: ReaderCounts = run_merged(
            graph, [(name, at) for at in range(len(keys))], _merge, limit
        )
    except ContinuousLabelError:
        raise _continuous(reader.columns.labels[0]) from None
    return counts


def _continuous(label: Hashable) -> SplitError:
    return SplitError(f"The label {label!r} is continuous. Use a regressor.")


def _count_partition(rows: Rows, classify: bool, samples: bool, limit: int) -> ReaderCounts:
    by_split = np.ascontiguousarray(rows.roles.T)
    copies, tests = by_split.clip(0), by_split == TEST
    uses = np.column_stack([copies.sum(axis=1, dtype=np.int64), np.count_nonzero(tests, axis=1)])
    times_tested = tests.sum(axis=0, dtype=np.int16)
    class_rows, sums, squares = None, pd.Series([0.0]), 0.0
    if classify:
        codes, classes = pd.factorize(rows.y)
        refuse_fractions([pa.array(classes)])
        refuse_many_classes(len(classes), limit)
        index = pd.Index(classes, classes.dtype)
        trained = _class_sums(codes, len(classes), copies)
        splits = range(rows.first_split, rows.first_split + len(copies))
        class_rows = pd.DataFrame(np.transpose(trained), index, splits)
        sums, squares = pd.Series(np.bincount(codes), index, float), float(len(rows))
    elif rows.y.dtype.kind in "biuf":
        numbers = (rows.y if rows.y.ndim == 1 else rows.y[:, 0]).astype(np.float64)
        sums, squares = pd.Series([numbers.sum()]), float(np.square(numbers).sum())
    return ReaderCounts(
        np.array([len(rows)]),
        uses[None],
        class_rows,
        sums,
        squares,
        float(np.square(sums).sum()) / max(len(rows), 1),
        int(times_tested.max(initial=0)),
        [class_rows] if classify and samples else [],
    )


def _class_sums(codes: Array, n_classes: int, copies: Array) -> Array:
    """Sum each split's copies of the rows by class, in the shape (splits, classes)."""
    if n_classes > _FEW_CLASSES or copies.max(initial=0) > 1:
        return np.array([np.bincount(codes, each, n_classes) for each in copies])
    members = [codes == code for code in range(n_classes)]
    counts = [[np.count_nonzero(each.view(bool) & own) for own in members] for each in copies]
    return np.array(counts, np.float64)


def _merge(parts: Sequence[ReaderCounts], limit: int) -> ReaderCounts:
    merged = ReaderCounts(
        np.concatenate([part.rows for part in parts]),
        np.concatenate([part.uses for part in parts]),
        None,
        _added([part.sums for part in parts]),
        sum(part.squares for part in parts),
        sum(part.partition_squares for part in parts),
        max(part.most_tests for part in parts),
        [table for part in parts for table in part.by_partition],
    )
    if parts[0].class_rows is None:
        return merged
    refuse_many_classes(len(merged.sums), limit)
    return replace(merged, class_rows=_added([part.class_rows for part in parts]))


def _added(tables: list[pd.DataFrame | pd.Series]) -> pd.DataFrame | pd.Series:
    """Add tables by their index. Empty ones are skipped, as their index may have any dtype."""
    filled = [table for table in tables if len(table)] or tables[:1]
    return pd.concat(filled).groupby(level=0, sort=False).sum()
